"""A real Redis Cluster on loopback: three masters, each with a replica."""

from contextlib import ExitStack, contextmanager

from helpers import eventually
from neighbours import free_port, redis_server
from redis.crc import key_slot

SLOTS, MASTERS = 16384, 3


class Cluster:
    def __init__(self, nodes):
        self.nodes = nodes
        self.url = "redis://" + ",".join(f"127.0.0.1:{node.port}" for node in nodes[:2])
        for number, node in enumerate(nodes):
            node.id = node.ask("cluster", "myid").strip()
            node.ask("cluster", "set-config-epoch", str(number + 1))
        for number, node in enumerate(nodes[:MASTERS]):
            first, end = (SLOTS * n // MASTERS for n in (number, number + 1))
            node.ask("cluster", "addslotsrange", str(first), str(end - 1))
        for number, node in enumerate(nodes):
            for other in nodes[:number]:
                node.ask("cluster", "meet", "127.0.0.1", str(other.port), str(other.bus))
        for master, replica in zip(nodes[:MASTERS], nodes[MASTERS:], strict=True):
            eventually(lambda m=master, r=replica: "OK" in r.ask("cluster", "replicate", m.id))
        for node in nodes:
            eventually(lambda n=node: "cluster_state:ok" in n.ask("cluster", "info"))
            eventually(lambda n=node: n.ask("cluster", "nodes").count("slave") == MASTERS)
        for replica in nodes[MASTERS:]:
            eventually(lambda r=replica: "master_link_status:up" in r.ask("info", "replication"))

    def masters(self):
        alive = [node for node in self.nodes if node.process.poll() is None]
        return [node for node in alive if node.ask("role").startswith("master")]

    def holder_of(self, model):
        [holder] = [node for node in self.masters() if node.ask("keys", f"*{{{model}}}*").strip()]
        return holder

    def move_in_steps(self, model):
        """Reshard as redis-cli does, but yield after each key."""
        slot, source = str(key_slot(model.encode())), self.holder_of(model)
        target = next(node for node in self.masters() if node is not source)
        target.ask("cluster", "setslot", slot, "importing", source.id)
        source.ask("cluster", "setslot", slot, "migrating", target.id)
        yield
        while key := source.ask("cluster", "getkeysinslot", slot, "1").strip():
            source.ask("migrate", "127.0.0.1", str(target.port), key, "0", "5000")
            yield
        for node in (target, *self.masters()):
            node.ask("cluster", "setslot", slot, "node", target.id)
        assert self.holder_of(model) is target


@contextmanager
def redis_cluster():
    with ExitStack() as stack:
        nodes = []
        for _ in range(2 * MASTERS):
            options = f"--cluster-enabled yes --cluster-port {(bus := free_port())}"
            options += " --cluster-node-timeout 1000 --repl-ping-replica-period 1"
            nodes.append(stack.enter_context(redis_server(*options.split())))
            nodes[-1].bus = bus
        yield Cluster(nodes)
