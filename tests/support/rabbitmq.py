"""A throwaway RabbitMQ, whose three ports are on loopback and its own."""

import shutil
from pathlib import Path

from kombu import Connection

from tests.support.waiting import free_port, wait_for

# Debian's wrapper on the PATH would switch to the system's user and data.
DEBIAN_SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


def find_rabbitmq():
    return str(DEBIAN_SERVER) if DEBIAN_SERVER.exists() else shutil.which("rabbitmq-server")


def start_rabbitmq(processes):
    """Returns its URL. It ends with ``processes``."""
    folder = processes.folder / "rabbitmq"
    folder.mkdir()
    port, epmd_port, distribution_port = (str(free_port()) for _ in range(3))
    (folder / "plugins").write_text("[].")
    (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{port}\n")
    # Erlang would start one that outlives it.
    processes.start(["epmd", "-address", "127.0.0.1", "-port", epmd_port])
    erlang = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +S 1 +sbwt none"
    server = processes.start(
        [find_rabbitmq()],
        HOME=str(folder),
        ERL_EPMD_ADDRESS="127.0.0.1",
        ERL_EPMD_PORT=epmd_port,
        RABBITMQ_NODENAME=f"test{port}@localhost",
        RABBITMQ_DIST_PORT=distribution_port,
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=erlang,
        RABBITMQ_CONF_ENV_FILE=str(folder / "no-variables"),
        RABBITMQ_CONFIG_FILE=str(folder / "rabbitmq.conf"),
        RABBITMQ_ENABLED_PLUGINS_FILE=str(folder / "plugins"),
        RABBITMQ_MNESIA_BASE=str(folder / "data"),
        RABBITMQ_LOG_BASE=str(folder),
        RABBITMQ_LOGS="-",
    )
    wait_for(
        lambda: "Server startup complete" in server.output or server.poll() is not None,
        "RabbitMQ",
        150,
    )
    url = f"amqp://guest:guest@127.0.0.1:{port}//"
    with Connection(url) as connection:
        connection.connect()
    return url
