# What FastAPI never writes: OpenAPI 3.0, YAML, other styles, and operations that cannot be offered.
openapi: 3.0.3
info: { title: Quirks, version: "1" }
paths:
  /files/{path}:
    parameters:
      - $ref: "#/components/parameters/path"
      - { name: filter, in: query, required: true, schema: { type: integer } }
    post:
      operationId: files/updateHTTPFile
      parameters:
        - { name: filter, in: query, schema: { type: object } }
        - { name: Host, in: header, schema: { type: string } }
        - { name: path, in: query, content: { application/json: { schema: { type: array } } } }
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: { $ref: "#/components/schemas/File" }
            encoding: { owner: { style: deepObject, explode: true } }
      responses: { 200: { description: Done } }
  /elsewhere:
    get: { parameters: [$ref: "other.yaml#/id"] }
  /holes/{id}:
    get: {}
  /loop:
    get: { parameters: [{ name: q, in: query, schema: { $ref: "#/components/schemas/Loop" } }] }
components:
  parameters:
    path: { name: path, in: path, required: true, x-multi-segment: true, schema: { type: string } }
  schemas:
    Loop: { $ref: "#/components/schemas/Loop" }
    File:
      type: object
      required: [id, size]
      properties:
        id: { type: integer, readOnly: true }
        size: { type: integer, minimum: 0, exclusiveMinimum: true }
        country: { type: string, enum: [NO, SE], nullable: true }
        owner: { type: object }
