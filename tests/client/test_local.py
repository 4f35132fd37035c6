"""Rings, the local lane and reconnecting, through the Python client."""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from edgeinfer import client as api
from edgeinfer.client import Client, Image, streaming
from tests.support import cameras, models
from tests.support.backends import DOUBLE, GPU, on
from tests.support.daemon import until
from tests.support.models import X


@on("cpu", DOUBLE, GPU)
@pytest.mark.parametrize(
    ("address", "lane", "file"), [(0, True, "/memfd"), (0, False, "/dev/shm"), (1, True, "/dev/shm")]
)
def test_a_small_ring_carries_many_frames_and_the_daemon_lets_go_of_it(local, address, lane, file):
    frames = [cameras.frame("nv12", 64, 48, seed=seed) for seed in range(30)]
    with Client(local.events("ready")[0]["listen"][address], lane=lane) as client:
        with client.ring((72, 64), slots=3) as ring:

            def image(frame):
                slot = ring.take(timeout=60)
                slot.array.flat = np.frombuffer(frame.data, "u1")
                return Image.nv12(slot)

            results = [*client.stream("picture", map(image, frames)), client.infer("picture", image(frames[0]))]
            assert [link[: len(file)] for link in local.clients_files()] == [file]
        until(lambda: not local.clients_files())
    for frame, result in zip([*frames, frames[0]], results, strict=True):
        np.testing.assert_allclose(result.output[0], frame.rgb, atol=1)
    assert "cannot pin" not in local.log


def test_a_slot_is_free_only_when_neither_its_user_nor_the_daemon_has_it(local):
    with local.client.ring((1, 4), "f4", slots=1) as ring:
        with ring.take() as slot:
            slot.array[:] = X
            assert (local.client.infer("m", slot).output == X + 1).all()
            with pytest.raises(api.DeadlineError, match="no slot"):
                ring.take(timeout=0)
        with contextlib.closing(local.client.stream("m", [ring.take(timeout=0)])) as results:
            next(results)
            with pytest.raises(api.DeadlineError):
                ring.take(timeout=0)
        with pytest.raises(api.NotFoundError):
            local.client.infer("nope", ring.take(timeout=0))
        assert ring.take(timeout=0) is slot


def test_a_call_that_times_out_or_is_cancelled_leaves_the_client_usable(local):
    local.serve("slow", models.slow())

    async def cancelled():
        async with api.AsyncClient(local.address) as client:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(client.infer("slow", np.int64(300)), 0.01)
            return (await client.infer("m", X)).output

    with pytest.raises(api.DeadlineError):
        local.client.infer("slow", np.int64(300), timeout=0.01)
    assert (local.client.infer("m", X).output == X + 1).all()
    assert (asyncio.run(cancelled()) == X + 1).all()


def test_a_ring_outlives_the_daemon_and_the_lane(unstarted):
    daemon = unstarted.start(listen=f"unix:{unstarted.folder}/s")
    daemon.serve("m", models.add(1))
    with Client(daemon.address) as client, client.ring((1, 4), "f4") as ring, ring.take() as slot:
        slot.array[:] = X
        assert (client.infer("m", slot).output == X + 1).all()
        daemon.kill()
        daemon.start()
        assert (client.infer("m", slot).output == X + 1).all()
        daemon.restart()
        (daemon.folder / "s.lane").unlink()
        client.wait_ready("m")
        assert (client.infer("m", slot).output == X + 1).all()
        daemon.restart(shared_memory="127.0.0.1:1")
        with pytest.raises(api.NotPermittedError, match="shared_memory"):
            client.infer("m", slot)
        with client.ring((1, 4), "f4") as private:
            assert client.infer("m", private.take()).output.max() == 1


@pytest.mark.parametrize("lane", [True, False])
def test_a_stream_that_may_reconnect_accounts_for_every_frame_over_restarts(unstarted, lane):
    daemon = unstarted.start(listen=f"unix:{unstarted.folder}/s")
    daemon.serve("m", models.add(1))
    results = []
    with Client(daemon.address, lane=lane) as client:
        for result in client.stream("m", (X + number for number in range(90)), reconnect=60):
            results.append(result)
            if result.id in ("20", "50"):
                if result.id == "20":
                    daemon.kill()
                else:
                    daemon.stop()
                daemon.start()
    assert [result.id for result in results] == list(map(str, range(90)))
    lost = [result for result in results if result.error]
    assert len(lost) <= 8
    assert all(isinstance(result.error, api.OutcomeUnknownError) for result in lost)
    assert all((result.output == X + int(result.id) + 1).all() for result in results if not result.error)
    assert sum(result.state_reset for result in results) == 2


def test_a_forked_client_never_gets_its_parents_replies(local):
    program = f"""
import os, numpy
from edgeinfer.client import Client
client = Client({local.address!r})
client.infer("m", numpy.zeros((1, 4), "f4"))
own = numpy.full((1, 4), child := os.fork(), "f4")
right = all((client.infer("m", own, timeout=60).output == own + 1).all() for _ in range(300))
os._exit(not right or bool(child and os.wait()[1]))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_tasks_that_wait_for_slots_do_not_hold_up_those_that_have_one(local):
    async def main():
        async with api.AsyncClient(local.address) as client:
            with client.ring((1, 4), "f4", slots=2) as ring:

                async def one():
                    return await client.infer("m", await asyncio.to_thread(ring.take, 60))

                return await asyncio.gather(*(one() for _ in range(50)))

    assert len(asyncio.run(main())) == 50


def test_slots_come_back_from_a_stream_that_is_left_and_a_frame_that_cannot_be_sent(local):
    with local.client.ring((1, 4), "f4", slots=2) as ring:
        for _ in range(4):
            with contextlib.closing(local.client.stream("m", iter(lambda: ring.take(60), None))) as results:
                next(results)
        with pytest.raises(TypeError):
            local.client.infer("m", {"x": ring.take(60), "y": np.array([object()])})
        assert ring.take(60) is not ring.take(60)


def test_a_stream_that_changes_its_ring_leaves_no_old_ones_in_the_daemon(local):
    def frames():
        for _ in range(20):
            with local.client.ring((1, 4), "f4") as ring:
                yield ring.take()

    descriptors = Path(f"/proc/{local.process.pid}/fd")
    counts = [len(list(descriptors.iterdir())) for _ in local.client.stream("m", frames(), in_flight=1)]
    assert max(counts) - counts[0] < 10


def test_a_killed_clients_file_goes_when_the_next_ring_is_made(local):
    orphan = Path(f"/dev/shm/edgeinfer-ring-{os.getpid()}-orphan")
    with Client(local.address, lane=False) as client, client.ring((1, 4), "f4") as first:
        orphan.write_bytes(b"x")
        with client.ring((1, 4), "f4"):
            assert (orphan.exists(), client.infer("m", first.take()).error) == (False, None)


def test_a_quiet_stream_survives_one_restart_after_another(unstarted):
    daemon = unstarted.start(listen=f"unix:{unstarted.folder}/s")
    daemon.serve("m", models.add(1))
    clock = [0.0]

    def frames():
        yield X
        for _ in range(2):
            daemon.restart()
            until(daemon_has_a_stream)
            clock[0] += 1000
        yield X

    def daemon_has_a_stream():
        return Path("/proc/net/unix").read_text().count(f"{daemon.folder}/s.lane") > 1

    later = SimpleNamespace(monotonic=lambda: time.monotonic() + clock[0], sleep=time.sleep)
    with Client(daemon.address) as client, mock.patch.object(streaming, "time", later):
        results = list(client.stream("m", frames(), reconnect=60))
    assert (len(results), results[1].error, results[1].state_reset) == (2, None, True)
