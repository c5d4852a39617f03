"""Work on two local Ray workers and in one process, and print what the test compares."""

import json
import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import torch
from torch import nn
from torch.distributed import all_gather_object

from gazecast.core.settings import updated
from gazecast.core.storage import key_of
from gazecast.training.dropout import WholeBatchDropout
from gazecast.training.launch import launch
from gazecast.training.loading import part_of
from gazecast.training.monitor import Monitor
from gazecast.training.recipe import recipe_of
from tests import tiny

begun, *new_runs = map(Path, sys.argv[1:])
driver = os.getpid()


def first_update(run, group):
    """The gradients of a batch and the weights after it. Batch norm is held, as each rank has statistics of its own."""
    job = tiny.job_of(run)
    trainer = recipe_of(job.run).trainer(job, group, Monitor())
    objective = trainer.objective
    torch.manual_seed(0)
    for parameter in objective.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)  # layers that start at zero pass no gradient on
    for module in objective.modules():
        module.training = not isinstance(module, nn.modules.batchnorm._BatchNorm)
    before = flat(objective.parameters())
    batch = objective.sample(np.random.default_rng(0), 32, part_of(group, 0))
    torch.manual_seed(0)
    with WholeBatchDropout(32, part_of(group, 0)) if group.size > 1 else nullcontext():
        trainer.optimiser(batch, 0.01)
    return flat(each.grad for each in objective.parameters() if each.grad is not None), flat(
        objective.parameters()
    ) - before


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def headline_scores(group):
    lineup = tiny.lineup_of(begun, group)
    rows = lineup.table(lineup.score(lineup.evaluator.windows("test")), "test").rows[:-1]
    return [row[key] for row in rows for key in ("samples", "auc", "nss", "info_gain_bits")]


def on_each_rank(group, monitor):
    trainer = recipe_of(job.run).trainer(job, group, monitor)
    trainer.train()
    digests = [None, None]
    all_gather_object(digests, key_of(*(each.numpy().tobytes() for each in trainer.objective.state_dict().values())))
    ours = {driver, *(child.pid for child in psutil.Process(driver).children(recursive=True))}
    listening = [link.laddr.ip for link in psutil.net_connections() if link.status == "LISTEN" and link.pid in ours]
    facts = {"digests": digests, "listening": listening, "home": str(Path.home()), "two_ranks": headline_scores(group)}
    return facts, [first_update(run, group) for run in new_runs]


job = tiny.job_of(begun)
job = replace(job, settings=updated(job.settings, {"train.steps": 8, "train.workers": 2}))
facts, updates = launch(on_each_rank, job)
facts["one_process"] = headline_scores(tiny.ALONE)
facts["differences"] = {
    run.name: [
        float((two - one).norm() / one.norm()) for two, one in zip(update, first_update(run, tiny.ALONE), strict=True)
    ]
    for run, update in zip(new_runs, updates, strict=True)
}
print(json.dumps(facts))
