"""A running vLLM or SGLang, reached through its own HTTP endpoints."""

import json
import urllib.error
import urllib.request
import uuid
from http import HTTPStatus
from http.client import HTTPException
from typing import Any

from moegen._errors import Error, InputError
from moegen._loads import protocol
from moegen._loads.recording import Counts, added_up
from moegen._loads.sources import SourceName, file_text, loads_of, open_source

Reply = dict[str, Any]

_TIMEOUT_SECONDS = 300
_NOT_LOADED = "start it with MOEGEN_DISTRIBUTION=real, and moegen installed"
_NO_ADMIN_KEY = "set SGLANG_ADMIN_API_KEY to the same key for the server and for this command"


class _NoEndpointError(Error):
    pass


class Server:
    def __init__(self, url: str, api_key: str | None = None, admin_key: str | None = None) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"the server's address must start with http:// or https://, as {url!r} does not")
        self._url = url.rstrip("/").removesuffix("/v1")
        self._api_key, self._admin_key = api_key, admin_key
        self._carriers = [self._ask_vllm, self._ask_sglang]
        self.workers = self._ask("status")

    @property
    def layers(self) -> int:
        return int(self.workers[0]["layers"])

    def switch(self, source: SourceName) -> str | None:
        """Says where the load is out of reach. Every worker must accept the source before any is switched."""
        model = self.workers[0]
        loads = loads_of(open_source(source, model["experts"]), self.layers, model["routed"])
        fields = {"name": str(source), "source": file_text([load.as_entry() for load in loads])}
        self._ask("check", **fields)
        return next((reply["shortfall"] for reply in self._ask("set", **fields) if reply["shortfall"]), None)

    def counts(self) -> Counts:
        if len({worker["stage"] for worker in self.workers}) < self.workers[0]["stages"]:
            raise Error("only some pipeline stages of this server answer, so its load cannot be read")
        return added_up(dict(reply["counts"]) for reply in self._ask("counts", reset=False))

    def reset(self) -> None:
        self._ask("counts", reset=True)

    def _ask(self, action: str, **fields: object) -> list[Reply]:
        request = {"version": protocol.VERSION, "id": uuid.uuid4().hex, "action": action, **fields}
        replies = self._carry(json.dumps(request))
        if not replies:
            raise Error(f"{self._url} forces no load; {_NOT_LOADED}")
        if any(reply.get("id") != request["id"] for reply in replies):
            raise Error("another moegen-load was talking to the server, and its answer came in place of this one's")
        for reply in replies:
            if "error" in reply:
                raise InputError(f"the server refused: {reply['error']}")
        return list({reply["worker"]: reply for reply in replies}.values())

    def _carry(self, request: str) -> list[Reply]:
        while self._carriers:
            try:
                return self._carriers[0](request)
            except _NoEndpointError:
                del self._carriers[0]
            except (ValueError, LookupError, TypeError) as error:
                raise Error(f"{self._url} does not answer as vLLM or SGLang does") from error
        raise Error(f"{self._url} has no control endpoint; start vLLM with VLLM_SERVER_DEV_MODE=1")

    def _ask_vllm(self, request: str) -> list[Reply]:
        results = self._call("/collective_rpc", {"method": protocol.VLLM_METHOD, "args": [request]})["results"]
        return [reply for reply in results if reply is not None]

    def _ask_sglang(self, request: str) -> list[Reply]:
        self._call("/set_internal_state", {"server_args": {protocol.SGLANG_PREFIX + request: 1}}, as_admin=True)
        states = self._call("/server_info")["internal_states"]
        return [reply for state in states for reply in json.loads(state.get(protocol.SGLANG_REPLIES, "[]"))]

    def _call(self, path: str, body: object = None, *, as_admin: bool = False) -> Any:
        data = None if body is None else json.dumps(body).encode()
        key = self._admin_key if as_admin else self._api_key
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        try:
            request = urllib.request.Request(self._url + path, data, headers)
            with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == HTTPStatus.NOT_FOUND:
                raise _NoEndpointError(path) from error
            is_locked = error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
            unlock = _NO_ADMIN_KEY if as_admin else "give its key with --api-key"
            remedy = unlock if is_locked else f"see its log, and {_NOT_LOADED}"
            raise Error(f"{self._url}{path} answered {error.code} {error.reason}; {remedy}") from error
        except (OSError, HTTPException) as error:
            raise Error(f"cannot reach {self._url}: {getattr(error, 'reason', error)}") from error
