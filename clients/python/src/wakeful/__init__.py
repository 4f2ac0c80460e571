"""Run an agent loop as a remote harness of a Wakeful server.

A wake is one run of the loop, from new input to its last word. `serve` claims wakes and gives
each to a handler. The handler asks for effects: model requests, tool calls and messages. The
server performs each effect once, and logs its result under a key.

If the process dies, another one runs the handler again from its first line. That is a replay:
the same requests get the same keys, and so the logged results. A handler must therefore make
the same requests when it is given the same results. If it does not, the turn ends with an error,
and nothing runs twice.
"""

from ._connection import WakefulError
from ._serve import Handler, serve, serve_async
from ._wake import CallResult, Tool, Wake

__all__ = ["CallResult", "Handler", "Tool", "Wake", "WakefulError", "serve", "serve_async"]
