"""torch.compile's graphs, tuning results and C++ kernels."""

import itertools
import json

import pytest
from checkouts import HERE, counts, reasons
from harness import write
from harness.programs import finish
from harness.tiers import await_quiet

pytestmark = pytest.mark.slow

COLD, WARM = {"hit": 0, "miss": 2}, {"hit": 2, "miss": 0}

VARIABLES = {"TORCHINDUCTOR_COMPILE_THREADS": 1, "LOGNAME": "user"}

QUESTIONS = """
import json, os, sys, torch
from torch._inductor import codecache, compile_fx, config, remote_cache

def backend(name):
    return type(getattr(remote_cache, name)("id").backend).__module__.partition(".")[0]

def is_on():
    return bool(compile_fx.should_use_remote_fx_graph_cache())

def graph_key():
    module = torch.fx.symbolic_trace(lambda x: x + 1)
    return codecache.compiled_fx_graph_hash(module, [], {}, [])[0]

def compile_without_kernels():
    config.cpp.vec_isa_ok = False  # which spares the probes
    torch._dynamo.reset()
    torch.compile(lambda x: x @ x)(torch.ones(8, 8))

def library_key():
    return codecache.write("int x;", "cpp")[0]
"""


def train(checkout, node, **options):
    done = finish(checkout.start(node, HERE / "compiled_job.py", env=VARIABLES, **options))
    assert "kerncache" not in done.stderr
    return json.loads(done.stdout)


def ask(checkout, node, statements, run=(), **env):
    job = checkout.start(node, "-c", QUESTIONS + statements, env=env, run=run)
    return finish(job).stdout.split()


def test_a_job_is_recorded_and_the_next_node_compiles_nothing(start_daemon, tier, checkout, work):
    first, second, apart = start_daemon(tier.settings), start_daemon(tier.settings), start_daemon()
    manifest = work / "job.json"
    assert train(checkout, first, run=["--record", manifest]) == COLD
    assert counts(first, "graph")[0] >= 2 and counts(first, "command")[0] >= 2
    await_quiet(first, tier, first.stats()["entries"])

    checkout.forget()
    (checkout.tmp / "torchinductor_user").mkdir()  # as another job has left it
    for name in map("".join, itertools.product("abcdefghijklmnopqrstuvwxyz234567", repeat=2)):
        (checkout.tmp / "torchinductor_user" / name).mkdir()
    assert train(checkout, second, run=["--record", manifest]) == WARM
    assert second.stats()["builds"] == 0

    first.run("export", work / "bundle", "--manifest", manifest)
    apart.run("import", work / "bundle")
    apart.run("warm", "--check", manifest)
    assert apart.stats()["entries"] == first.stats()["entries"]


def test_the_daemon_is_the_backend_unless_the_user_has_one(daemon, checkout):
    statements = """
print(is_on(), backend("RemoteFxGraphCache"), backend("RemoteAutotuneCache"))
for name, value in [("fx_graph_cache", False), ("fx_graph_remote_cache", False)]:
    with config.patch({name: value}):
        print(is_on())
os.environ["TRITON_KERNEL_DUMP"] = "1"
print(is_on())
del os.environ["TRITON_KERNEL_DUMP"]
remote_cache.RemoteFxGraphCache.backend_override_cls = dict
print(is_on(), backend("RemoteFxGraphCache"))
remote_cache.RemoteFxGraphCache.backend_override_cls = None
os.environ["TORCHINDUCTOR_REDIS_HOST"] = "127.0.0.1"
print(is_on())
"""
    assert ask(checkout, daemon, statements) == [
        *("True", "kerncache", "kerncache", "False", "False", "False"),
        *("False", "builtins", "False"),
    ]


def test_a_put_replaces_the_value_and_caches_stay_apart(daemon, checkout):
    statements = """
for name in ("RemoteFxGraphCache", "RemoteAutotuneCache"):
    cache, other = (getattr(remote_cache, name)(id) for id in ("one", "other"))
    print(cache.get("key"))
    for value in (1, 2):
        cache.put("key", {"data": value})
    print(cache.get("key")["data"], other.get("key"))
os.environ["KERNCACHE_RECHECK"] = "folder"  # from which a graph would hide its kernels
assert remote_cache.RemoteFxGraphCache("one").get("key") is None
"""
    assert ask(checkout, daemon, statements) == ["None", "2", "None"] * 2
    assert counts(daemon, "graph") == counts(daemon, "tuning") == (2, 1, 0)


def test_with_the_remote_cache_turned_on_each_graph_is_stored_or_counted(daemon, newest, work):
    env = {**VARIABLES, "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE": 1}
    env["TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE"] = 1
    statements = """
compile_without_kernels()
with config.patch(post_grad_custom_post_pass=lambda graph: None):
    compile_without_kernels()
os.environ["TRITON_KERNEL_OVERRIDE"] = "1"
compile_without_kernels()
"""
    ask(newest, daemon, statements, **env)
    assert counts(daemon, "graph") == (2, 0, 4)
    for name in ("fx-graph", "autograd"):
        bypassed, overridden = reasons(daemon, name)
        assert bypassed.startswith("PyTorch does not cache it: ")
        assert overridden == "TRITON_KERNEL_OVERRIDE is set"

    # Inductor's folder has both by now.
    ask(newest, daemon, "compile_without_kernels()", run=["--record", work / "job.json"], **env)
    recipes = json.loads((work / "job.json").read_text())["recipes"]
    assert [recipe["kind"] for recipe in recipes] == ["graph"] * 2


def test_inductors_own_keys_gain_the_toolchain(daemon, checkout, work):
    ptxas = checkout.package() / "backends/nvidia/bin/ptxas"
    scripts = {"cxx": 'exec g++ "$@"', "ptxas": f'exec "{ptxas}" "$@"'}
    for name, line in scripts.items():
        write(work / name, f"#!/bin/sh\n{line}\n").chmod(0o755)
    statements = f"""
for edited in ("nothing", "nothing", "ptxas", "cxx"):
    with open("{work}/" + edited, "a") as file:
        file.write("# edited")
    print(graph_key(), library_key())
os.environ["KERNCACHE_RECHECK"] = "{work}/recheck"  # where no earlier library hides a hit
assert codecache.write("int x;", "cpp")[1].startswith("{work}/recheck/")
"""
    keys = ask(checkout, daemon, statements, CXX=work / "cxx", TRITON_PTXAS_PATH=work / "ptxas")
    graphs, libraries = keys[::2], keys[1::2]
    assert graphs[0] == graphs[1] != graphs[2] != graphs[3]
    assert libraries[0] == libraries[1] == libraries[2] != libraries[3]


def test_a_graph_whose_wrapper_loads_cubins_stays_on_its_node(daemon, newest):
    statements = """
cache = remote_cache.RemoteFxGraphCache("id")
cache.put("key", {"data": 1})
with config.patch(cpp_wrapper=True):
    print(is_on())
    torch.cuda.is_initialized = lambda: True
    print(is_on(), cache.get("key"))
"""
    assert ask(newest, daemon, statements) == ["True", "False", "None"]
    assert counts(daemon, "graph") == (1, 0, 1)


def test_a_kernel_of_a_hit_chooses_ptxas_as_a_compile_does(daemon, newest):
    statements = """
from torch._inductor import async_compile
from torch._inductor.runtime import compile_tasks
compile_tasks.__file__ = os.path.abspath("torch/_inductor/runtime/compile_tasks.py")
def hit(source):
    sys.exit(print(os.environ["TRITON_PTXAS_PATH"]))
async_compile.CompiledTritonKernels.get = hit
async_compile.AsyncCompile().triton("kernel", "source")
"""
    ptxas = write(newest.folder / "torch/bin/ptxas", "")
    ptxas.chmod(0o755)
    assert ask(newest, daemon, statements)[-1].endswith("torch/bin/ptxas")


def test_a_name_that_the_user_chose_stays(daemon, newest):
    statements = 'print(os.path.basename(codecache.write("", "wrapper.cpp", key="model")[1]))'
    assert ask(newest, daemon, statements) == ["model.wrapper.cpp"]


def test_it_can_be_turned_off(daemon, newest):
    statements = "print(is_on(), graph_key(), library_key())"
    assert ask(newest, daemon, statements, KERNCACHE_DISABLE="inductor") == ask(
        newest, None, statements
    )
