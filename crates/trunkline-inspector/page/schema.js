// Reading a JSON Schema for what a form needs to know.

import { asText, isObject, objects } from "./json.js";

const MAX_STEPS = 200;

/**
 * @param {Schema} root
 * @param {string} reference
 */
function resolve(root, reference) {
  try {
    const keys = decodeURIComponent(reference).split("/").slice(1);
    const step = (/** @type {Untyped} */ at, /** @type {string} */ key) =>
      at?.[key.replaceAll("~1", "/").replaceAll("~0", "~")];
    return reference.startsWith("#") ? keys.reduce(step, root) : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Folds `$ref`, `allOf` and "or null" into one plain schema. The outer keywords win.
 * @param {unknown} schema
 * @param {Schema} root
 * @returns {Schema}
 */
export function flatten(schema, root) {
  /** @type {Schema} */
  let flat = {};
  const waiting = [schema];
  for (let step = 0; step < waiting.length && step < MAX_STEPS; step++) {
    const part = waiting[step];
    if (!isObject(part)) continue;
    const { $ref, allOf, anyOf, oneOf, properties, required, ...own } = part;
    const variants = objects(anyOf ?? oneOf).filter((variant) => variant.type !== "null");
    if (typeof $ref === "string") waiting.push(resolve(root, $ref));
    waiting.push(...objects(allOf).slice(0, MAX_STEPS), ...(variants.length === 1 ? variants : []));
    flat = { ...own, ...(variants.length > 1 && { variants }), ...flat };
    if (isObject(properties)) flat.properties = { ...properties, ...flat.properties };
    if (Array.isArray(required)) flat.required = [...required, ...(flat.required ?? [])];
  }
  const types = [flat.type ?? (flat.properties && "object")].flat().filter((type) => type !== "null");
  return { ...flat, type: types.length === 1 ? types[0] : undefined };
}

/**
 * The values that a schema allows, with their labels, if it lists them.
 * @param {Schema} schema
 * @returns {{ value: unknown, label: string }[] | undefined}
 */
export function choicesOf(schema) {
  if (Array.isArray(schema.enum)) {
    return schema.enum.map((value, index) => ({ value, label: asText(schema.enumNames?.[index] ?? value) }));
  }
  if (schema.type === "boolean" && !("const" in schema)) {
    return [true, false].map((value) => ({ value, label: `${value}` }));
  }
  const variants = "const" in schema ? [schema] : schema.variants;
  if (!variants?.every((variant) => "const" in variant)) return undefined;
  return variants.map((variant) => ({ value: variant.const, label: asText(variant.title ?? variant.const) }));
}

/**
 * How well `value` suits a schema: enough to pick among the variants of a union.
 * @param {Schema} schema
 * @param {unknown} value
 */
export function suitability(schema, value) {
  const scalar = typeof value === "object" ? "number" : typeof value;
  const type = Array.isArray(value) ? "array" : isObject(value) ? "object" : scalar;
  if (type !== (schema.type === "integer" ? "number" : schema.type)) return 0;
  const suits = (/** @type {[string, unknown]} */ [key, member]) => {
    const known = schema.properties?.[key];
    return known && (known.const ?? member) === member;
  };
  return 1 + (isObject(value) ? Object.entries(value).filter(suits).length : 0);
}
