"""A FastAPI application whose answers show what it received. Its argument is the port."""

import sys
from typing import Annotated

import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, HTTPException, Query, Response, UploadFile
from fastapi.responses import RedirectResponse
from fastapi.security import APIKeyHeader, APIKeyQuery, HTTPBasic, HTTPBasicCredentials
from pydantic import BaseModel, Field

app = FastAPI(title="Shop", generate_unique_id_function=lambda route: route.name)


class Item(BaseModel):
    serial: int
    price: float = Field(gt=0)
    parts: list["Item"] = []


items: dict[str, Item] = {}


@app.put("/items/{name}", tags=["items"])
def put_item(name: str, item: Item) -> Item:
    items[name] = item
    return item


@app.get("/items/{name}", tags=["items"])
def get_item(name: str) -> Item:
    if name not in items:
        raise HTTPException(404, f"no item {name}")
    return items[name]


@app.delete("/items/{name}", tags=["items"], status_code=204)
def delete_item(name: str) -> None:
    del items[name]


@app.get("/items/{name}/cost", include_in_schema=False)
def hidden_cost(name: str) -> str:
    return f"the cost of {name}"


@app.get("/search")
def search(
    words: Annotated[list[str], Query()],
    x_trace: Annotated[str | None, Header()] = None,
    basket: Annotated[str | None, Cookie()] = None,
) -> list[object]:
    return [words, x_trace, basket]


@app.post("/orders")
def order(note: Annotated[str, Form()], sizes: Annotated[list[int], Form()]) -> list[object]:
    return [note, sizes]


@app.post("/photos")
async def upload(caption: Annotated[str, Form()], photos: list[UploadFile]) -> list[object]:
    return [caption] + [[one.filename, one.content_type, (await one.read()).hex()] for one in photos]


@app.get("/keys")
def keys(key: Annotated[str, Depends(APIKeyHeader(name="X-Key", scheme_name="shopKey"))]) -> list[object]:
    return [key == "open-sesame", key]


@app.get("/ticket")
def ticket(key: Annotated[str, Depends(APIKeyQuery(name="key"))]) -> bool:
    return key == "ada:a&b=c d"


@app.get("/me")
def me(user: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> str:
    return user.username


@app.get("/moved")
def moved(to: str) -> RedirectResponse:
    return RedirectResponse(to)


@app.get("/logo")
def logo() -> Response:
    return Response(b"\x89PNG\0", media_type="image/png")


@app.get("/catalogue")
def catalogue() -> str:
    return "é" * 200_000


uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
