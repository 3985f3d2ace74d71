"""Compares `tandem perplexity` at f16 with transformers in single precision, on the same tokens.

Needs `pip install torch transformers`, and downloads the model twice.

usage: perplexity.py USER/REPO TEXT_FILE [--binary build/tandem] [--chunk 512]
"""

import argparse
import json
import math
import subprocess

import torch
from transformers import AutoModelForCausalLM


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("repository")
    parser.add_argument("text")
    parser.add_argument("--binary", default="build/tandem")
    parser.add_argument("--chunk", type=int, default=512)
    args = parser.parse_args()

    def tandem(command: str, *flags: str) -> str:
        words = [args.binary, command, "-hf", f"{args.repository}:f16", "-f", args.text, "--no-escape", *flags]
        return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout

    ours = float(tandem("perplexity", "-c", str(args.chunk)).split("PPL =")[1].split()[0])
    tokens = json.loads(tandem("tokenize", "--ids", "--no-parse-special"))
    bos = tokens[: len(tokens) - len(json.loads(tandem("tokenize", "--ids", "--no-parse-special", "--no-bos")))]

    model = AutoModelForCausalLM.from_pretrained(args.repository, dtype=torch.float32)
    size = min(args.chunk, len(tokens))
    losses = []
    for start in range(0, len(tokens) - size + 1, size):
        chunk = torch.tensor(bos + tokens[start + len(bos) : start + size])
        with torch.no_grad():
            logits = model(chunk[None]).logits[0]
        losses.append(torch.nn.functional.cross_entropy(logits[size // 2 : -1], chunk[size // 2 + 1 :]).item())
    theirs = math.exp(sum(losses) / len(losses))
    print(f"{len(tokens)} tokens: Tandem {ours:.4f}, transformers {theirs:.4f}, difference {ours / theirs - 1:+.3%}")


if __name__ == "__main__":
    main()
