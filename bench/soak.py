"""Keeps a server under chat load for a long time, and checks its answers and its memory.

Clients post back to back. Most prompts are new; others edit or continue an earlier conversation, and some clients hang
up. It fails if a request does, if a sampled answer differs from a fresh server's in any log-probability, or if resident
memory leaves the plan or moves more than 1% from its value after the first fifth of the run. Pages of the program's
own files that the kernel drops do not count as a move.

usage: soak.py MODEL.gguf [--minutes 30] [--requests 3000] [--clients 4] [--seed 1] [-- SERVE FLAGS...]
"""

import argparse
import itertools
import random
import string
import sys
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from local_server import Resident, Server, serve

ROUTE = "/v1/chat/completions"
SHORTEST_PROMPT, LONGEST_PROMPT = 1500, 2000
MOST_TOKENS = 500
SAMPLED_ANSWERS = 200
WARM_UP_SHARE = 0.2

Messages = list[dict[str, str]]
Answer = list[tuple[str, float]]


def words(draw: random.Random, letters: int) -> str:
    return "".join(draw.choices(string.ascii_lowercase + " " * 5, k=letters))


def chat_body(messages: Messages) -> dict[str, Any]:
    return {"messages": messages, "max_tokens": MOST_TOKENS, "enable_thinking": False, "seed": 1, "logprobs": True}


def ask(server: Server, messages: Messages, most_events: int | None = None) -> Answer:
    """Hangs up after `most_events`. The first comes before the prompt is read."""
    answer: Answer = []
    finished = most_events is not None
    for event in itertools.islice(server.events(ROUTE, chat_body(messages)), most_events):
        if "error" in event:
            raise RuntimeError(event["error"])
        for choice in event["choices"]:
            answer += [
                (token["token"], token["logprob"]) for token in (choice.get("logprobs") or {}).get("content", ())
            ]
            finished = finished or choice["finish_reason"] is not None
    if not finished:
        raise RuntimeError("a stream ended early")
    return answer


@dataclass
class Client:
    server: Server
    draw: random.Random
    letters_per_token: float
    systems: list[str]
    history: deque[Messages] = field(default_factory=lambda: deque(maxlen=4))
    kinds: Counter[str] = field(default_factory=Counter)
    samples: list[tuple[float, Messages, Answer]] = field(default_factory=list)

    def message(self, role: str, tokens: int) -> dict[str, str]:
        return {"role": role, "content": words(self.draw, int(tokens * self.letters_per_token))}

    def new_conversation(self) -> Messages:
        """A fifth of it is a system prompt, which is shared half of the time. Templates add some 100 tokens."""
        system = self.message("system", SHORTEST_PROMPT // 5)
        if self.draw.random() < 0.5:
            system["content"] = self.draw.choice(self.systems)
        rest = self.draw.randint(SHORTEST_PROMPT, LONGEST_PROMPT - 100) - SHORTEST_PROMPT // 5
        return [system, *(self.message(role, rest // 5) for role in ("user", "assistant") * 2 + ("user",))]

    def next_request(self) -> tuple[str, Messages]:
        kind = self.draw.choices(("new", "edit", "turn", "retry"), (6, 2, 1, 1))[0] if self.history else "new"
        if kind == "new":
            return kind, self.new_conversation()
        messages = self.draw.choice(self.history)
        if kind == "turn":
            return kind, [*messages[:6], self.message("assistant", 30), self.message("user", 30)]
        if kind == "edit":
            index = self.draw.randrange(len(messages))
            text = messages[index]["content"]
            kept = self.draw.choice((0, self.draw.randrange(len(text))))
            edited = messages[index] | {"content": text[:kept] + words(self.draw, len(text) - kept)}
            return kind, [*messages[:index], edited, *messages[index + 1 :]]
        return kind, messages

    def post(self, most_samples: int) -> None:
        kind, messages = self.next_request()
        self.history.append(messages)
        if self.draw.random() < 0.1:
            kind = "disconnect"
            ask(self.server, messages, self.draw.choice((1, self.draw.randrange(2, 50))))
        else:
            # The lowest of random ranks make an even sample of the whole run.
            self.samples.append((self.draw.random(), messages, ask(self.server, messages)))
            self.samples = sorted(self.samples, key=lambda sample: sample[0])[:most_samples]
        self.kinds[kind] += 1


def make_clients(server: Server, count: int, seed: int) -> list[Client]:
    draw = random.Random(seed)
    letters_per_token = 10_000 / len(server.call("/tokenize", {"content": words(draw, 10_000)})["tokens"])
    systems = [words(draw, int(SHORTEST_PROMPT // 5 * letters_per_token)) for _ in range(2)]
    return [Client(server, random.Random(draw.random()), letters_per_token, systems) for _ in range(count)]


def run_load(server: Server, clients: list[Client], seconds: float, requests: int) -> list[Resident]:
    """Returns the resident memory at short intervals after the warm-up."""
    start = time.monotonic()

    def share_done() -> float:
        posted = sum(client.kinds.total() for client in clients)
        return min(posted / requests, (time.monotonic() - start) / max(seconds, 1e-9))

    def keep_posting(client: Client) -> None:
        while share_done() < 1:
            client.post(SAMPLED_ANSWERS // len(clients))

    resident = []
    with ThreadPoolExecutor(len(clients)) as pool:
        jobs = [pool.submit(keep_posting, client) for client in clients]
        while not any(job.done() for job in jobs):
            time.sleep(0.05)
            if share_done() >= WARM_UP_SHARE:
                resident.append(server.resident())
        seconds, requests = 0, 1  # So that the others stop too, if one has failed.
        for job in jobs:
            job.result()
    print(f"{(time.monotonic() - start) / 60:.1f} minutes: {dict(sum((c.kinds for c in clients), Counter()))}")
    return resident


def report_range(label: str, sizes: list[int]) -> tuple[float, float]:
    low, high = min(sizes) / sizes[0] - 1, max(sizes) / sizes[0] - 1
    print(f"{label}: {sizes[0] / 2**20:.1f} MiB after warm-up, then {low:+.2%} to {high:+.2%}")
    return low, high


def check_server(server: Server, resident: list[Resident], tolerance: float) -> list[str]:
    status = server.call("/status")
    totals, checkpoints, planned = status["totals"], status["checkpoints"], status["memory"]["planned"]
    print(
        f"{totals['requests']} requests, {totals['failed_requests']} failed; tokens: {totals['prompt_tokens']} read, "
        f"{totals['reused_tokens']} reused ({totals['disk_tokens']} from disk), {totals['generated_tokens']} generated"
    )
    print(f"{checkpoints['used']} of {checkpoints['total']} checkpoints in use, {status['pages']['free']} pages free")
    _, growth = report_range("resident", [sample.total for sample in resident])
    low, high = report_range("of that, allocated", [sample.allocated for sample in resident])
    print(f"planned: {planned / 2**20:.1f} MiB")
    faults = {
        "requests failed": totals["failed_requests"] > 0,
        "memory moved": max(growth, -low, high) > tolerance,
        "memory left the plan": max(sample.total for sample in resident) > planned,
    }
    return [fault for fault, happened in faults.items() if happened] + server.complaints


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--requests", type=int, default=3000)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--drift", type=float, default=1, help="how far memory may move, in percent")
    parser.add_argument("--seed", type=int, default=1)
    own = list(itertools.takewhile(lambda word: word != "--", sys.argv[1:]))
    args, flags = parser.parse_args(own), sys.argv[len(own) + 2 :]
    with serve(args.binary, args.model, *flags) as server:
        clients = make_clients(server, args.clients, args.seed)
        faults = check_server(server, run_load(server, clients, 60 * args.minutes, args.requests), args.drift / 100)

    samples = [sample for client in clients for sample in client.samples]
    with serve(args.binary, args.model, *flags, "--no-cache-prompt", "--cache-disk", "0") as cold:
        equal = sum(bool(answer) and ask(cold, messages) == answer for _, messages, answer in samples)
    print(f"{equal} of {len(samples)} sampled answers equal a cold run's")
    if equal < len(samples):
        faults.append("answers differ")
    sys.exit("; ".join(faults) or 0)


if __name__ == "__main__":
    main()
