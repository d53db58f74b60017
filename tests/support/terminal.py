"""A command on a terminal, whose questions are answered, with a stand-in for DNS on loopback.

Only on a terminal does `setup` look anything up, so no test can reach a real resolver.
"""

import os
import pty
import select
import socketserver
import sys
import threading
import warnings
from contextlib import contextmanager, suppress

import dns.message
import dns.rcode
import dns.rrset

_WITH_RESOLVER = """
import dns.resolver
dns.resolver.default_resolver = resolver = dns.resolver.Resolver(configure=False)
resolver.port = {port}
resolver.nameservers = ["127.0.0.1"]
{prelude}
from spamnb.__main__ import main
main()
"""


@contextmanager
def _resolver(exchangers, asked):
    """Yield its port. `exchangers` has each domain's MX records, or None for a failure."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            wire, connection = self.request
            query = dns.message.from_wire(wire)
            name = query.question[0].name
            asked.append(domain := name.to_text(omit_final_dot=True))
            response = dns.message.make_response(query)
            if domain not in exchangers:
                response.set_rcode(dns.rcode.NXDOMAIN)
            elif exchangers[domain] is None:
                response.set_rcode(dns.rcode.SERVFAIL)
            else:
                response.answer.append(
                    dns.rrset.from_text(name, 60, "IN", "MX", *exchangers[domain])
                )
            connection.sendto(response.to_wire(), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


GIVE_UP = "\x04"  # the end of input


def converse(arguments, dialogue, *, exchangers=(), status=0, prelude=""):
    """Give each answer once its question shows. Return the screen, and the domains looked up."""
    asked = []
    with _resolver(dict(exchangers), asked) as port, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork")
        script = _WITH_RESOLVER.format(port=port, prelude=prelude)
        pid, terminal = pty.fork()
        if not pid:
            os.execv(sys.executable, [sys.executable, "-c", script, *map(str, arguments)])
        screen = bytearray()

        def read():
            assert select.select([terminal], [], [], 60)[0], screen.decode()
            with suppress(OSError):  # as Linux reports the end
                screen.extend(chunk := os.read(terminal, 9999))
                return chunk

        try:
            for question, answer in dialogue:
                seen = len(screen)
                while question.encode() not in screen[seen:]:
                    assert read(), screen.decode()
                os.write(terminal, (answer if answer == GIVE_UP else f"{answer}\n").encode())
            while read():
                pass
        finally:
            os.close(terminal)
            ended = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert ended == status and b"Traceback" not in screen, screen.decode()
    return screen.decode(), asked
