"""Several clients on one server, with a model whose every log-probability depends on its whole prompt."""

import random
from concurrent.futures import ThreadPoolExecutor


def complete(server, prompt, **fields):
    body = {"prompt": prompt, "n_predict": 80, "n_probs": 3, "seed": 3, "ignore_eos": True} | fields
    return server.call("/completion", body)


def test_log_probabilities_are_the_same_alone_beside_others_and_from_the_cache(serve, moe_model):
    draw = random.Random(1)
    shared = draw.choices(range(256), k=100)
    prompts = [shared[: draw.randrange(100)] + draw.choices(range(256), k=draw.randrange(1, 150)) for _ in range(8)]
    lone = serve(moe_model, "-t", 1, "-np", 1)
    expected = [complete(lone, prompt, cache_prompt=False)["completion_probabilities"] for prompt in prompts]

    # The pool holds two of the eight at most, so they wait and pause.
    crowded = serve(moe_model, "-c", 512, "-ub", 37)
    with ThreadPoolExecutor(len(prompts)) as clients:
        replies = list(clients.map(lambda prompt: complete(crowded, prompt), prompts))
    assert [reply["completion_probabilities"] for reply in replies] == expected

    longest = max(prompts, key=len)
    complete(crowded, longest, n_predict=1)
    cached = complete(crowded, longest)
    assert cached["timings"]["cache_n"] > len(longest) - 33
    assert cached["completion_probabilities"] == expected[prompts.index(longest)]
