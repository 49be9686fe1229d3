"""A Flask shop with five limits, all in shmsentinel.toml. Run it with `gunicorn -w 4 app:app`."""

import time

from flask import Flask, request
from payments import charge

from shmsentinel.wsgi import SentinelMiddleware

app = Flask(__name__)
app.wsgi_app = SentinelMiddleware(app.wsgi_app)


@app.get("/search")
def search():
    return {"results": []}


@app.post("/login")
def login():
    time.sleep(0.02)  # as a password hash would
    return ("welcome", 200) if request.args.get("password") == "right" else ("no", 401)


@app.get("/api/orders")
def orders():
    return {"orders": []}


@app.get("/reports/<int:id>/export")
def export(id):
    time.sleep(request.args.get("seconds", 1, type=float))
    return f"report {id}"


@app.post("/checkout")
def checkout():
    try:
        return charge(request.args.get("card", ""))
    except TimeoutError:
        return "try again", 502
