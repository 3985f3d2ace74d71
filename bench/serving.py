"""Measures a server under several clients: how decoding scales, and how long a stream stalls behind a long prompt.

usage: serving.py MODEL.gguf [--binary build/tandem] [--clients 4] [--long-prompt 8000] [--rounds 3]
"""

import argparse
import http.client
import itertools
import json
import random
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

DECODED_TOKENS = 64
SHORT_PROMPT = 8
PATIENCE_SECONDS = 3600


@contextmanager
def serve(binary: str, model: str, context: int) -> Iterator[int]:
    """Yields the port of a server on loopback."""
    command = [binary, "serve", "-m", model, "--port", "0", "-c", str(context)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr is not None
            for line in server.stderr:
                if address := re.search(r"listening on .*:(\d+)", line):
                    threading.Thread(target=server.stderr.read, daemon=True).start()
                    yield int(address[1])
                    return
                if line.startswith("error"):
                    raise SystemExit(line)
        finally:
            server.terminate()


def token_times(port: int, prompt_tokens: int, tokens: int) -> Iterator[float]:
    """When each token arrives, for a prompt that is not in the cache."""
    prompt = random.choices(range(256), k=prompt_tokens)
    body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "stream": True, "return_tokens": True}
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("POST", "/completion", json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise SystemExit(response.read().decode())
        for line in response:
            if line.startswith(b"data:"):
                yield from (time.monotonic() for _ in json.loads(line[5:]).get("tokens", ()))


def decoding_speed(port: int, clients: int) -> float:
    """Tokens a second for all clients together, while all of them are decoding."""
    with ThreadPoolExecutor(clients) as pool:
        streams = list(pool.map(lambda _: list(token_times(port, SHORT_PROMPT, DECODED_TOKENS)), range(clients)))
    start, end = max(times[0] for times in streams), min(times[-1] for times in streams)
    margin = 0.005  # The tokens of one step reach their clients a moment apart.
    return sum(start + margin < at <= end + margin for times in streams for at in times) / (end - start)


def report_stalls(port: int, prompt_tokens: int) -> None:
    stream = token_times(port, SHORT_PROMPT, -1)
    times = list(itertools.islice(stream, 4))[-1:]
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(lambda: list(token_times(port, prompt_tokens, 1)))
        times += itertools.takewhile(lambda _: not reader.done(), stream)
        times.append(time.monotonic())
        seconds = reader.result()[0] - times[0]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    print(f"a prompt of {prompt_tokens} tokens beside a stream: {prompt_tokens / seconds:.1f} tokens/s")
    print(f"the stream's gaps meanwhile: median {statistics.median(gaps):.2f} s, longest {max(gaps):.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--long-prompt", type=int, default=8000, help="0 leaves this test out")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with serve(args.binary, args.model, 2 * args.long_prompt + 4096) as port:
        ratios = []
        for _ in range(args.rounds):
            alone, together = decoding_speed(port, 1), decoding_speed(port, args.clients)
            ratios.append(together / alone)
            print(f"1 client: {alone:.1f} tokens/s; {args.clients} clients: {together:.1f} tokens/s", flush=True)
        print(f"median ratio: {statistics.median(ratios):.2f}", flush=True)
        if args.long_prompt:
            report_stalls(port, args.long_prompt)


if __name__ == "__main__":
    main()
