"""Every module that the tap patches as it is imported, and the private names in it that the patches rely on.

The names are checked before a module is patched. If one is missing, the study is stopped with a message that names
the library and its version. A name that a patch uses only where it exists isn't listed.

    `A.b`           an attribute of the module's `A`
    `A#b`           an attribute that the methods of class `A` give to its instances
    `A.b(c)`        a parameter of that function
    `other:A.b`     the same in another module, which this one has imported
"""

import sys
from typing import Any

PATCHES: dict[str, str] = {
    # HTTP stacks and connections
    "httpx": "HTTPTransport.handle_request AsyncHTTPTransport.handle_async_request",
    "httpx2": "HTTPTransport.handle_request AsyncHTTPTransport.handle_async_request",
    "aiohttp": """ClientSession._request(middlewares) ClientSession#_auto_decompress ClientSession#_read_bufsize
        ClientSession#_middlewares ClientRequest#_body ClientRequest#_traces ClientRequest#_session
        ClientRequest._get_content_length ClientResponse#_headers ClientResponse#_raw_headers StreamReader._wait""",
    "urllib3.connectionpool": """HTTPConnectionPool._make_request(conn) HTTPConnectionPool._raise_timeout
        HTTPSConnectionPool._prepare_proxy urllib3.response:HTTPResponse#_fp urllib3.response:HTTPResponse#_pool
        urllib3.response:HTTPResponse#_connection urllib3.response:HTTPResponse#_body""",
    "http.client": "HTTPConnection#_tunnel_host HTTPConnection#_tunnel_port",
    "requests": "",
    "socket": "socket._real_close socket._sendfile_use_send",
    "asyncio.selector_events": """BaseSelectorEventLoop._make_socket_transport
        BaseSelectorEventLoop._make_ssl_transport protocols._feed_data_to_buffered_proto""",
    "ssl": "",
    "grpc": "",
    # Threads, tasks and processes
    "threading": "_time Condition#_release_save Condition#_acquire_restore _thread:RLock._is_owned",
    "queue": "time Queue._get Queue._put Queue._qsize",
    "concurrent.futures._base": "Future#_condition",
    "concurrent.futures.thread": "_WorkItem.run",
    "concurrent.futures.process": "",
    "multiprocessing.pool": "Pool._guarded_task_generation IMapUnorderedIterator._set",
    "multiprocessing.spawn": "get_preparation_data",
    "subprocess": """Popen._execute_child(args) Popen._execute_child(env) Popen._execute_child(pass_fds)
        Popen._execute_child(c2pwrite) Popen._handle_exitstatus Popen#_closed_child_pipe_fds""",
    "asyncio.base_subprocess": "BaseSubprocessTransport._process_exited",
    "asyncio.base_events": """BaseEventLoop#_ready events.Handle._run events._get_running_loop
        futures.Future._callbacks futures._set_result_unless_cancelled""",
    "asyncio.queues": "Queue._get Queue._put",
    "asyncio.tasks": "_wait",
    "asyncio.unix_events": "_UnixSelectorEventLoop._handle_signal",
    **{
        f"{package}.{module}": names
        for package in ("multiprocessing", "multiprocess")
        for module, names in (
            ("process", ""),
            ("queues", "Queue#_reader Queue#_writer Queue#_wlock Queue#_closed SimpleQueue#_wlock"),
            ("connection", "_ConnectionBase"),
        )
    },
    "multiprocess.pool": "Pool._guarded_task_generation IMapUnorderedIterator._set",
    "multiprocess.spawn": "get_preparation_data",
    "loky.process_executor": "",
    "joblib.externals.loky.process_executor": "",
    "joblib.parallel": "time",
    "trio": """_core._run._r _core._run.Runner.spawn_impl(system_task) _core._run.Deadlines.expire
        _core._run.Deadlines.next_deadline _timeouts.sleep_until""",
    **dict.fromkeys(
        (
            "signal",
            "uvloop",
            "gevent",
            "eventlet",
            "curio",
            "ray",
            "billiard",
            "mpire",
            "pebble",
            "logging",
            "loguru._logger",
            "freezegun.api",
        ),
        "",
    ),
    # Clocks, ids and seeds
    "random": "_inst _urandom",
    "numpy.random": "",
    "numpy.random.bit_generator": "",
    "torch": "",
    "uuid": "",
    "uuid_utils": "",
    "uuid_utils.compat": "",
    "fastuuid": "",
    "tempfile": "_RandomNameSequence _get_default_tempdir",
    "timeit": "",
    "sqlite3.dbapi2": "",
    "platform": "",
    "psutil": "",
    "glob": "",
}

ONLY_WITH = {"aiohttp": "ClientRequest.update_body"}
"""A version without this name is left unpatched, so that a study may still import it. Its connections are then
reported as uncaptured. For aiohttp that is every version before 3.12."""


def has(module: Any, name: str) -> bool:
    """Whether the module has a name, written as in the table."""
    other, _, name = name.rpartition(":")
    path, _, parameter = name.removesuffix(")").partition("(")
    path, _, of_instances = path.partition("#")
    found: Any = sys.modules.get(other) if other else module
    try:
        for part in path.split("."):
            found = getattr(found, part)
    except AttributeError:
        return False
    if of_instances:
        methods = (each for base in found.__mro__ for each in vars(base).values() if hasattr(each, "__code__"))
        return hasattr(found, of_instances) or any(of_instances in each.__code__.co_names for each in methods)
    while parameter and hasattr(found, "__wrapped__"):
        found = found.__wrapped__
    return not parameter or (hasattr(found, "__code__") and parameter in found.__code__.co_varnames)


def missing(name: str, module: Any) -> list[str]:
    return [each for each in PATCHES.get(name, "").split() if not has(module, each)]


def refusal(name: str, problem: str) -> str:
    """What to tell the user when the module `name` can't be patched."""
    package = name.partition(".")[0]
    if package in sys.stdlib_module_names:
        library = f"Python {sys.version.split()[0]}"
    else:
        library = f"{package} {getattr(sys.modules.get(package), '__version__', 'of an unknown version')}"
    return f"sealtrail can't record {library}: {problem}. Upgrade sealtrail, or use another version of it."
