"""emcee's interface, on the Rust library's moves."""

import hashlib
import operator
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, autocorr
from ._densities import Function, as_densities, model_files
from ._native import InputError
from .moves import Move, StretchMove

Floats = NDArray[np.float64]

# Draws that a formula makes between visits to Python.
_DRAWS_AT_ONCE = 64


class Pool(Protocol):
    """Anything that maps a function over points, such as `multiprocessing.Pool`."""

    def map(self, function: Callable[[Any], Any], points: Iterable[Any], /) -> Iterable[Any]: ...


@dataclass
class State:
    """The walkers at one step. As in emcee, it unpacks into `coords, log_prob, random_state`."""

    coords: Floats
    log_prob: Floats | None = None
    random_state: Any = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.coords, self.log_prob, self.random_state))

    def __getitem__(self, index: int) -> Any:  # noqa: ANN401 - each index has a type of its own
        return tuple(self)[index]


class EnsembleSampler:
    """An ensemble of `nwalkers` in `ndim` dimensions, which takes emcee's arguments.

    `log_prob_fn` is a function, which runs on the CPU, or a formula in the language of model files, which runs on
    `device`. A formula needs `parameter_names`, and finds its data, numbers or arrays, in `kwargs`. Without a `seed`,
    one is taken from the state of `numpy.random`.
    """

    def __init__(
        self,
        nwalkers: int,
        ndim: int,
        log_prob_fn: Callable[..., Any] | str,
        pool: Pool | None = None,
        moves: Move | Iterable[Move | tuple[Move, float]] | None = None,
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        vectorize: bool = False,
        parameter_names: Sequence[str] | None = None,
        device: str = "auto",
        seed: int | None = None,
    ) -> None:
        self.nwalkers, self.ndim = _at_least(1, nwalkers, "nwalkers"), _at_least(1, ndim, "ndim")
        if parameter_names is not None and (
            isinstance(parameter_names, Mapping) or not len(parameter_names) == len(set(parameter_names)) == ndim
        ):
            raise InputError(f"parameter_names must be a list of {ndim} different names")
        self._pool, self._vectorize, self._function = pool, vectorize, None
        model = None
        if isinstance(log_prob_fn, str):
            if parameter_names is None or pool is not None or args is not None or vectorize:
                raise InputError("a formula needs parameter_names, and takes no pool, args or vectorize")
            model = model_files(log_prob_fn, parameter_names, {} if kwargs is None else dict(kwargs))
        elif device not in ("auto", "cpu"):
            raise InputError(f"a Python function runs on the CPU; device={device!r} needs a formula")
        elif vectorize and (pool is not None or parameter_names is not None):
            raise InputError("vectorize can't be used with pool or parameter_names")
        else:
            self._function = Function(log_prob_fn, () if args is None else args, kwargs or {}, parameter_names)
        seed = _seed_from_numpy() if seed is None else _at_least(0, seed, "seed")
        self._walkers = _native.Ensemble((self.nwalkers, self.ndim), _weighted(moves), model, device, seed)
        self._seed, self._random_state = seed, (seed, 0)
        self.device = self._walkers.device
        if self._walkers.fallback:
            warnings.warn(self._walkers.fallback, stacklevel=2)
        self._last: State | None = None
        self.reset()

    def reset(self) -> None:
        """Forgets the chain and the counts of acceptance. The walkers stay where they are."""
        self.iteration = self._steps = 0
        self._chain, self._log_prob = np.empty((0, self.nwalkers, self.ndim)), np.empty((0, self.nwalkers))
        self._accepted_before = np.array(self._walkers.accepted())

    def run_mcmc(
        self,
        initial_state: State | ArrayLike | None,
        nsteps: int,
        *,
        thin_by: int = 1,
        store: bool = True,
        progress: bool = False,
        skip_initial_state_check: bool = False,
    ) -> State:
        """Adds `nsteps` draws, each `thin_by` steps after the last. An `initial_state` of None goes on from before."""
        self._start(initial_state, skip_initial_state_check)
        for _ in self._draw(nsteps, thin_by, store, progress, _DRAWS_AT_ONCE):
            pass
        return self.get_last_sample()

    def sample(
        self,
        initial_state: State | ArrayLike | None,
        *,
        iterations: int = 1,
        thin_by: int = 1,
        store: bool = True,
        progress: bool = False,
        skip_initial_state_check: bool = False,
    ) -> Iterator[State]:
        """`run_mcmc` as a generator of each draw's state."""
        self._start(initial_state, skip_initial_state_check)
        return (self.get_last_sample() for _ in self._draw(iterations, thin_by, store, progress, 1))

    def get_chain(self, *, flat: bool = False, thin: int = 1, discard: int = 0) -> Floats:
        """The positions by draw, walker and parameter. `flat` joins the first two axes."""
        return self._stored(self._chain, flat, thin, discard)

    def get_log_prob(self, *, flat: bool = False, thin: int = 1, discard: int = 0) -> Floats:
        """The log densities that go with `get_chain`."""
        return self._stored(self._log_prob, flat, thin, discard)

    def get_last_sample(self) -> State:
        """Where the walkers are."""
        if self._last is None:
            raise AttributeError("the sampler has not been run")
        return State(self._last.coords.copy(), np.array(self._last.log_prob), self._random_state)

    def get_autocorr_time(
        self, discard: int = 0, thin: int = 1, *, c: float = 5, tol: float = 50, quiet: bool = False
    ) -> Floats:
        """Each parameter's autocorrelation time in draws, by `autocorr.integrated_time`."""
        return thin * autocorr.integrated_time(self.get_chain(discard=discard, thin=thin), c, tol, quiet)

    @property
    def acceptance_fraction(self) -> Floats:
        """The share of its proposals that each walker has accepted."""
        accepted: Floats = np.array(self._walkers.accepted(), dtype=np.float64) - self._accepted_before
        return accepted / self._steps

    def _stored(self, values: Floats, flat: bool, thin: int, discard: int) -> Floats:
        if self.iteration == 0:
            raise AttributeError("no draws are stored; call run_mcmc with store=True")
        kept = values[_at_least(0, discard, "discard") + _at_least(1, thin, "thin") - 1 : self.iteration : thin]
        return kept.reshape(-1, *kept.shape[2:]) if flat else kept

    def _start(self, state: State | ArrayLike | None, skips_check: bool) -> None:
        if state is None:
            if self._last is None:
                raise InputError("initial_state can only be None once the sampler has been run")
            return
        coords = np.array(state.coords if isinstance(state, State) else state, dtype=np.float64, order="C")
        if coords.shape != (self.nwalkers, self.ndim) or not np.isfinite(coords).all():
            raise InputError(f"the initial state must be {self.nwalkers} by {self.ndim} finite numbers")
        if not skips_check and not _spans_every_direction(coords):
            raise InputError("the initial walkers don't span every direction, so no move could leave their plane")
        known = state.log_prob if isinstance(state, State) else None
        log_prob = self._score(coords.copy()) if known is None else as_densities(known, self.nwalkers)
        # Walkers that met the same random numbers twice would not keep the posterior, so each start has its own.
        seed = _mixed(self._seed, state.random_state if isinstance(state, State) else None, coords.tobytes())
        self._walkers.place(coords, log_prob, seed)
        self._random_state = (seed, 0)
        self._last = State(coords, log_prob)

    def _score(self, points: Floats) -> Floats:
        if self._function is None:
            return np.frombuffer(self._walkers.model_densities(points))
        if self._vectorize:
            return as_densities(self._function.at(points), len(points))
        spread = map if self._pool is None else self._pool.map
        return as_densities(list(spread(self._function.at, points)), len(points))

    def _score_buffer(self, points: bytearray) -> Floats:
        return self._score(np.frombuffer(points).reshape(-1, self.ndim))

    def _draw(self, draws: int, thin_by: int, store: bool, progress: bool, at_once: int) -> Iterator[None]:
        """Makes `draws`, and stores them as it goes, so that an interrupt loses none."""
        from tqdm import tqdm

        left, thin_by = _at_least(0, draws, "the number of steps"), _at_least(1, thin_by, "thin_by")
        with tqdm(total=left * thin_by, disable=not progress) as bar:
            while left > 0:
                if self._function is None:
                    buffers = self._walkers.advance(min(left, at_once), thin_by)
                    if note := self._walkers.take_note():
                        self.device = self._walkers.device
                        warnings.warn(note, stacklevel=3)
                else:
                    buffers = self._walkers.step_with(self._score_buffer, thin_by)
                coords = np.frombuffer(buffers[0]).reshape(-1, self.nwalkers, self.ndim)
                log_prob = np.frombuffer(buffers[1]).reshape(-1, self.nwalkers)
                if store:
                    self._store(coords, log_prob, left)
                self._last = State(coords[-1], log_prob[-1])
                self._steps += len(coords) * thin_by
                self._random_state = (self._random_state[0], self._random_state[1] + len(coords) * thin_by)
                left -= len(coords)
                bar.update(len(coords) * thin_by)
                yield

    def _store(self, coords: Floats, log_prob: Floats, to_come: int) -> None:
        end = self.iteration + len(coords)
        if end > len(self._chain):
            # Doubling keeps many short runs linear in time.
            room = max(self.iteration + to_come, 2 * self.iteration)
            self._chain, self._log_prob = _grown(self._chain, room), _grown(self._log_prob, room)
        self._chain[self.iteration : end], self._log_prob[self.iteration : end] = coords, log_prob
        self.iteration = end


def _grown(values: Floats, rows: int) -> Floats:
    grown = np.empty((rows, *values.shape[1:]))
    grown[: len(values)] = values
    return grown


def _at_least(least: int, number: int, name: str) -> int:
    if operator.index(number) < least:
        raise InputError(f"{name} must be at least {least}, not {number}")
    return operator.index(number)


def _weighted(moves: Move | Iterable[Move | tuple[Move, float]] | None) -> list[tuple[str, float, float]]:
    listed = [StretchMove()] if moves is None else moves if isinstance(moves, Iterable) else [moves]
    pairs: list[tuple[Any, ...]] = [tuple(entry) if isinstance(entry, Iterable) else (entry, 1.0) for entry in listed]
    for move, _ in pairs:
        if not isinstance(move, Move):
            raise TypeError(f"only the moves of lagwalk.moves are supported, not {move!r}")
    return [(move.name, move.size(), weight) for move, weight in pairs]


def _seed_from_numpy() -> int:
    """Follows `numpy.random.seed`, and leaves that generator as it was."""
    copy = np.random.RandomState()
    copy.set_state(np.random.get_state())
    return int.from_bytes(copy.bytes(8))


def _mixed(*parts: object) -> int:
    """A seed that depends on all `parts`."""
    return int.from_bytes(hashlib.blake2b(pickle.dumps(parts, protocol=5), digest_size=8).digest())


def _spans_every_direction(coords: Floats) -> bool:
    offsets = coords - coords[0]
    widths = np.abs(offsets).max(axis=0)
    return bool(widths.all() and np.linalg.cond(offsets / widths) < 1e8)
