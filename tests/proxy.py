"""A TCP relay on loopback that can cut its connections in the middle of a frame."""

import contextlib
import select
import socket
import threading


class Proxy:
    def __init__(self, port):
        self.target = ("127.0.0.1", port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.cut_next = False
        self.cut_when = lambda data: False
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=(self.listener.accept()[0],), daemon=True).start()

    def relay(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection(self.target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, server], [], [])[0][0]
                destination = server if source is client else client
                data = source.recv(1 << 16)
                if not data or self.cut_next or self.cut_when(data):
                    self.cut_next &= not data
                    destination.sendall(data[: len(data) // 2])
                    return
                destination.sendall(data)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
