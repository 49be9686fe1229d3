"""The same shop on FastAPI. Run it with `uvicorn --workers 4 asgi_app:app`."""

import asyncio

from fastapi import FastAPI, Response
from payments import charge

from shmsentinel.starlette import protect

app = FastAPI()
protect(app)


@app.get("/search")
async def search():
    return {"results": []}


@app.post("/login")
async def login(password: str = ""):
    await asyncio.sleep(0.02)  # as a password hash would
    return Response("welcome") if password == "right" else Response("no", 401)


@app.get("/api/orders")
async def orders():
    return {"orders": []}


@app.get("/reports/{id}/export")
async def export(id: int, seconds: float = 1):
    await asyncio.sleep(seconds)
    return f"report {id}"


@app.post("/checkout")
def checkout(card: str = ""):
    try:
        return charge(card)
    except TimeoutError:
        return Response("try again", 502)
