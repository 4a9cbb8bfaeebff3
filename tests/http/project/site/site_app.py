import asyncio
from contextlib import asynccontextmanager

import httpx
from fastapi import FastAPI, Request, Response
from langgraph.config import get_store
from langgraph_sdk import get_client
from site_graph import resources

client = get_client()


@asynccontextmanager
async def lifespan(app):
    resources.update(loop=asyncio.get_running_loop(), starts=resources.get("starts", 0) + 1)
    yield {"greeting": "hello"}
    resources.clear()


app = FastAPI(lifespan=lifespan)


@app.middleware("http")
async def stamp(request, call_next):
    if "blocked" in request.headers:
        return Response(status_code=418)
    response = await call_next(request)
    response.headers["x-stamp"] = "site"
    return response


@app.post("/hello")
async def hello(request: Request):
    same_loop = resources["loop"] is asyncio.get_running_loop()
    return [request.state.greeting, resources["starts"], same_loop, (await request.body()).decode()]


@app.get("/me")
async def me(request: Request):
    await get_store().aput(("visits",), "last", {"path": "/me"})
    return request.user.identity


@app.post("/threads/search")
@app.get("/ok")
async def shadow():
    return "shadowed"


@app.post("/summary")
async def summary():
    try:
        values = await client.runs.wait(None, "stock", input={"messages": ["hi"]})
    except httpx.HTTPStatusError as error:
        return Response(status_code=error.response.status_code)
    return values["messages"][-1]["content"]
