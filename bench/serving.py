"""Measures how a server's decoding scales with clients, what a schema costs, and stalls behind a long prompt.

usage: serving.py MODEL.gguf [--binary build/tandem] [--clients 4] [--long-prompt 8000] [--rounds 3]
"""

import argparse
import itertools
import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from local_server import Server, serve

DECODED_TOKENS = 64
SHORT_PROMPT = 8
RECORD = {"type": "object", "properties": {"name": {"type": "string", "maxLength": 20}, "age": {"type": "integer"}}}
SCHEMA = {"type": "array", "minItems": 100, "items": RECORD | {"required": ["name", "age"]}}


def token_times(server: Server, prompt_tokens: int, tokens: int, **fields: object) -> Iterator[float]:
    """When each token arrives, for a prompt that is not in the cache."""
    prompt = random.choices(range(256), k=prompt_tokens)
    body = {"prompt": prompt, "n_predict": tokens, "ignore_eos": True, "return_tokens": True}
    for event in server.events("/completion", body | fields):
        yield from (time.monotonic() for _ in event.get("tokens", ()))


def decoding_speed(server: Server, clients: int, **fields: object) -> float:
    """Tokens a second for all clients together, while all of them are decoding."""
    with ThreadPoolExecutor(clients) as pool:
        streams = list(
            pool.map(lambda _: list(token_times(server, SHORT_PROMPT, DECODED_TOKENS, **fields)), range(clients))
        )
    start, end = max(times[0] for times in streams), min(times[-1] for times in streams)
    margin = 0.005  # The tokens of one step reach their clients a moment apart.
    return sum(start + margin < at <= end + margin for times in streams for at in times) / (end - start)


def report_stalls(server: Server, prompt_tokens: int) -> None:
    stream = token_times(server, SHORT_PROMPT, -1)
    times = list(itertools.islice(stream, 4))[-1:]
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(lambda: list(token_times(server, prompt_tokens, 1)))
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
    with serve(args.binary, args.model, "-c", str(2 * args.long_prompt + 4096)) as server:
        scaling, constraint = [], []
        for _ in range(args.rounds):
            together = decoding_speed(server, args.clients)
            alone, bound = decoding_speed(server, 1), decoding_speed(server, 1, json_schema=SCHEMA)
            scaling.append(together / alone)
            constraint.append(bound / alone)
            print(f"tokens/s: {alone:.1f} alone, {together:.1f} for {args.clients} clients, {bound:.1f} with a schema")
        print(f"median ratios: clients {statistics.median(scaling):.2f}, schema {statistics.median(constraint):.3f}")
        if args.long_prompt:
            report_stalls(server, args.long_prompt)


if __name__ == "__main__":
    main()
