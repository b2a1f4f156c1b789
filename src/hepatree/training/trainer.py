"""The training loop."""

import copy
import math
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator, PartialState
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.tensorboard import SummaryWriter

from hepatree.errors import HepatreeError, InputError
from hepatree.inference.device import choose_device, choose_precision, describe_hardware, enough_memory
from hepatree.inference.torch_network import predict
from hepatree.io.atomic import check_writable
from hepatree.models.file import ModelFile, open_model, save_model
from hepatree.models.losses import soft_dice
from hepatree.models.method import Batch, Method
from hepatree.models.registry import build
from hepatree.models.spec import ModelInfo, ModelSpec, TrainingRecord
from hepatree.training.checkpoint import Position, TrainingState, read_position
from hepatree.training.examples import Example, load_examples
from hepatree.training.patches import draw_batch
from hepatree.training.recipe import Recipe, Training
from hepatree.training.shallow import guard_shallow_convolutions

MODEL, CHECKPOINT, LOGS = "model.safetensors", "checkpoint.safetensors", "tensorboard"

Report = Callable[[str, float, str], None]
"""Hears the stage, the share of it that is done, and a note."""

_WARM_UP = 0.02
_GPU_STEPS_UNREAD = 25
"""Reading a loss makes the CPU wait for the GPU, so this many are read together."""


@contextmanager
def process_group(device: str = "auto") -> Iterator[bool]:
    """Join the processes that torchrun or accelerate started, if any. Yields whether this is the first."""
    state = PartialState(cpu=choose_device(device).type == "cpu")
    yield state.is_main_process
    state.destroy_process_group()


def train(
    recipe: Recipe,
    folder: Path,
    data_root: Path,
    *,
    device: str = "auto",
    overwrite: bool = False,
    report: Report = lambda stage, share, note: None,
) -> Path:
    """Train into `folder`, resuming from its checkpoints if it has any, and return the model file."""
    check_writable(folder, [MODEL], overwrite)
    if (folder / CHECKPOINT).exists() and not overwrite:
        read_position(folder / CHECKPOINT, recipe)  # Refuse another recipe's folder before hours of work.
    base = None
    for number, earlier in enumerate(recipe.pretraining, start=1):
        place = folder / f"pretraining-{number}"
        if overwrite or not (place / MODEL).exists():
            _run(earlier, base, place, data_root, device, overwrite, _within(f"Pretraining {number}", report))
        base = open_finished(place, earlier)
    return _run(recipe, base, folder, data_root, device, overwrite, report)


def open_finished(folder: Path, recipe: Recipe) -> ModelFile:
    """The model that a run of this recipe left in `folder`."""
    file = open_model(folder / MODEL)
    if not file.info.training or recipe.difference(Recipe.model_validate(file.info.training.recipe)):
        raise InputError(
            f"{file.path} comes from other settings. Choose another folder, or pass `overwrite`."
        )
    return file


def _within(run: str, report: Report) -> Report:
    return lambda stage, share, note: report(f"{run}: {stage.lower()}", share, note)


@enough_memory("Lower training.batch or training.patch.")
def _run(
    recipe: Recipe,
    base: ModelFile | None,
    folder: Path,
    data_root: Path,
    device: str,
    overwrite: bool,
    report: Report,
) -> Path:
    checkpoint = folder / CHECKPOINT
    resumed = read_position(checkpoint, recipe) if checkpoint.exists() and not overwrite else None
    settings = recipe.training
    base = open_model(settings.start_from) if settings.start_from else base
    if base and base.path and base.path.resolve() == (folder / MODEL).resolve():
        raise InputError(f"The run would replace {base.path}, which it starts from. Choose another folder.")
    torch.manual_seed(settings.seed)
    network = build(recipe.model)
    if base:
        _take_weights(network, recipe.model, base)
    wanted = choose_device(device)
    mixed = choose_precision(wanted, settings.precision) == torch.bfloat16
    if wanted.index is not None:
        torch.cuda.set_device(wanted)
    accelerator = Accelerator(cpu=wanted.type == "cpu")

    examples, held_out = (
        load_examples(sources, data_root, recipe, lambda done, of, stage=stage: report(stage, done / of, ""))  # type: ignore[misc]
        for stage, sources in (("Training cases", recipe.data), ("Validation cases", recipe.validation))
    )
    cases = tuple(example.name for example in examples)
    if resumed and resumed.cases != cases:
        raise InputError(f"{checkpoint} was trained on other cases. Restore them, or pass `overwrite`.")
    network.to(accelerator.device)
    if wanted.type == "cuda":
        torch.backends.cudnn.benchmark = True
        # Patches are cut where the cases lie, and a CPU cannot keep up with a GPU.
        if sum(example.channels.nbytes for example in examples) < torch.cuda.mem_get_info()[0] / 2:
            examples = [example.to(accelerator.device) for example in examples]
    if overwrite and accelerator.is_main_process:
        for name in (MODEL, CHECKPOINT):
            (folder / name).unlink(missing_ok=True)
        shutil.rmtree(folder / LOGS, ignore_errors=True)

    average = copy.deepcopy(network).eval().requires_grad_(False)
    guard_shallow_convolutions(network)
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    state = TrainingState(network, average, optimiser)
    step, seconds = 0, 0.0
    if resumed:
        state.restore(checkpoint)
        step, seconds = resumed.step, resumed.seconds
    wrapped, stepper = accelerator.prepare(network, optimiser)
    autocast = torch.autocast(accelerator.device.type, torch.bfloat16, enabled=mixed)
    log = SummaryWriter(str(folder / LOGS), purge_step=step + 1) if accelerator.is_main_process else None

    def validate() -> float | None:
        if not held_out or log is None:
            return None
        with autocast:
            score = _mean_dice(average, recipe.model, held_out)
        log.add_scalar("validation/dice", score, step)
        return score

    started = time.monotonic() - seconds
    means, values = (
        [t for t in each.state_dict().values() if t.is_floating_point()] for each in (average, network)
    )
    dice, note, losses = None, "", list[Tensor]()
    while (done := _progress(settings, step, seconds)) < 1:
        rate = settings.learning_rate
        if settings.schedule == "linear":
            rate *= min((done + 1 / settings.steps) / _WARM_UP, 1 - done)
        for group in optimiser.param_groups:
            group["lr"] = rate
        rng = np.random.default_rng([settings.seed, step, accelerator.process_index])
        torch.manual_seed(int(rng.integers(2**63)))
        batch = Batch(*(field.to(accelerator.device) for field in draw_batch(examples, recipe, rng)))
        with autocast:
            loss = wrapped(batch)
        losses.append(loss.detach())
        accelerator.backward(loss)
        if settings.clip_gradient:
            accelerator.clip_grad_norm_(network.parameters(), settings.clip_gradient)
        stepper.step()
        stepper.zero_grad()
        # Early on the average forgets faster, or it would hold on to the random start.
        get_ema_multi_avg_fn(min(settings.ema, (step + 1) / (step + 10)) if step else 0)(means, values, step)
        step += 1
        seconds = time.monotonic() - started
        if settings.minutes and accelerator.num_processes > 1:  # Or they would stop at different steps.
            seconds = float(accelerator.reduce(torch.tensor(seconds, device=accelerator.device), "mean"))

        done, is_saved = _progress(settings, step, seconds), step % settings.checkpoint_every == 0
        if loss.is_cpu or len(losses) == _GPU_STEPS_UNREAD or is_saved or done >= 1:
            for at, value in enumerate(torch.stack(losses).tolist(), start=step - len(losses) + 1):
                if not math.isfinite(value):
                    raise HepatreeError(f"The loss is not finite at step {at}. Lower training.learning_rate.")
                if log is not None:
                    log.add_scalar("training/loss", value, at)
                note = f"step {at}, loss {value:.3f}"
            losses.clear()
        if log is not None:
            log.add_scalar("training/learning_rate", rate, step)
            if step % settings.validate_every == 0:
                dice = validate()
            if is_saved:
                state.save(checkpoint, Position(recipe=recipe, cases=cases, step=step, seconds=seconds))
                log.flush()
            report("Training", min(done, 1), note + ("" if dice is None else f", Dice {dice:.3f}"))

    if log is not None:
        record = TrainingRecord(
            recipe=recipe.model_dump(mode="json"),
            cases=cases,
            steps=step,
            minutes=round(seconds / 60, 1),
            hardware=describe_hardware(accelerator.device),
            processes=accelerator.num_processes,
            validation_dice=validate(),
            hepatree_version=version("hepatree"),
            started_from=base.info.training if base else None,
        )
        log.close()
        save_model(
            folder / MODEL,
            average.state_dict(),
            ModelInfo(spec=recipe.model, card=recipe.card, training=record),
        )
    accelerator.wait_for_everyone()
    return folder / MODEL


def _take_weights(network: Method, spec: ModelSpec, base: ModelFile) -> None:
    weights, own = base.load().state_dict(), network.state_dict()
    fits = weights.keys() == own.keys() and all(weights[name].shape == own[name].shape for name in own)
    settings = ("task", "inputs", "outputs", "preprocessing")
    if not fits or any(getattr(spec, key) != getattr(base.info.spec, key) for key in settings):
        raise InputError(
            f"The layers and preprocessing in [model] must be those of {base.info.card.name}. "
            "Leave the table out to use them."
        )
    network.load_state_dict(weights)


def _progress(settings: Training, step: int, seconds: float) -> float:
    by_time = seconds / (60 * settings.minutes) if settings.minutes else 0
    return max(step / settings.steps, by_time)


def _mean_dice(method: Method, spec: ModelSpec, examples: Sequence[Example]) -> float:
    scores = []
    for example in examples:
        image, target, weight = example.channels.float().tensor_split((-2, -1))
        found = torch.from_numpy(predict(method, spec, image.numpy(), weight[0].numpy() > 0)[0])
        scores.append(float(soft_dice((found > 0.5).float(), (target > 0.5).float(), weight > 0)))
    return float(np.mean(scores))
