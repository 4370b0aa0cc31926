"""Runs uvicorn, and forks it again whenever it dies. Its own supervisor takes seconds to do that."""

import os
import socket
import sys

import uvicorn

port, app = sys.argv[1:]
config = uvicorn.Config(app, lifespan="off")
config.load()
listener = socket.create_server(("127.0.0.1", int(port)))
while os.fork():
    os.wait()
uvicorn.Server(config).run([listener])
