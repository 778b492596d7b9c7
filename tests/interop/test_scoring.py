"""A prompt's logprobs through the openai client, against transformers in fp32."""

import numpy as np
import openai
import pytest
import torch
import transformers
from conftest import SMOLLM2

TEXT = (
    "A weir is a low dam across a river. Water rises behind it, and the height above its crest "
    "gives the flow: Q = C L H^1.5. Ein Wehr staut den Fluss; 堰 is the word in Japanese. "
)
# The fastest kernels round the inputs of products to bf16. In nats.
MEAN_ERROR = 0.05
WORST_ERROR = 0.6


@pytest.fixture(scope="module")
def client(smollm2_server):
    with openai.OpenAI(base_url=f"{smollm2_server}/v1", api_key="none", max_retries=0) as client:
        yield client


def score(client, prompt):
    extra = {"prompt_logprobs": 2, "return_token_ids": True}
    return client.completions.create(
        model=SMOLLM2, prompt=prompt, max_tokens=0, echo=True, logprobs=1, extra_body=extra
    ).choices[0]


def test_logprobs_and_ranks_are_those_of_transformers(client, smollm2):
    choice = score(client, TEXT * 5)  # longer than a step
    tokens = choice.prompt_token_ids
    assert tokens == transformers.AutoTokenizer.from_pretrained(smollm2).encode(TEXT * 5)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype=torch.float32)
    with torch.no_grad():
        rows = model(torch.tensor([tokens])).logits[0, :-1].log_softmax(-1).numpy()

    assert choice.prompt_logprobs[0] is None
    errors = []
    for row, token, entries in zip(rows, tokens[1:], choice.prompt_logprobs[1:], strict=True):
        own = entries[str(token)]
        errors.append(abs(own["logprob"] - row[token]))
        assert {1, 2} <= {entry["rank"] for entry in entries.values()}
        for key, entry in entries.items():
            near = row[int(key)]
            assert (row > near + WORST_ERROR).sum() < entry["rank"]
            assert entry["rank"] <= (row > near - WORST_ERROR).sum()
        assert own["logprob"] == choice.logprobs.token_logprobs[len(errors)]
    print(f"{len(errors)} tokens: mean error {np.mean(errors):.2g}, worst {max(errors):.2g}")
    assert np.mean(errors) < MEAN_ERROR
    assert max(errors) < WORST_ERROR


def test_the_cpu_scores_an_answer_with_the_bits_that_it_was_generated_with(client):
    reply = client.chat.completions.create(
        model=SMOLLM2,
        messages=[{"role": "user", "content": "What is a weir?"}],
        max_tokens=24,
        seed=1,
        logprobs=True,
        extra_body={"return_token_ids": True},
    )
    generated = [entry.logprob for entry in reply.choices[0].logprobs.content]
    scored = score(client, reply.prompt_token_ids + reply.choices[0].token_ids)
    assert generated
    start = len(reply.prompt_token_ids)
    assert scored.logprobs.token_logprobs[start : start + len(generated)] == generated
