"""Giving a pool workers that each have the model: this very one inline, a copy in an actor."""

from collections.abc import Callable
from dataclasses import dataclass

from threadpoolctl import threadpool_limits

from runner.inputs.loading import Loaded
from runner.inputs.recipe import Recipe
from runner.workers import Pool, Worker
from samplers.errors import InputError, RunError
from samplers.model.program import Program
from samplers.native.build import MachineCode, known_code


@dataclass(frozen=True)
class _InActor:
    recipe: Recipe
    code: dict[str, MachineCode]
    threads: int
    worker: Callable[[Program], Worker]

    def __call__(self) -> Worker:
        known_code.update(self.code)
        try:
            program = self.recipe.program()
        except InputError as error:
            raise RunError(f"An actor could not load the model. {error}") from None
        threadpool_limits(self.threads)
        return self.worker(program)


class Provision:
    def __init__(self, pool: Pool, loaded: Loaded, threads: int) -> None:
        """Refuses a model that cannot be sent. Then the actors start, while we compile."""
        self.pool, self.front_end, self.threads = pool, loaded.front_end, threads
        self.recipe = None if pool.is_inline else Recipe.of(loaded)
        pool.connect()

    def start(self, worker: Callable[[Program], Worker]) -> None:
        """Call once the program is compiled."""
        if self.recipe is None:
            self.pool.start(lambda: worker(self.front_end.program))
        else:
            self.recipe.take_compilation(self.front_end)
            self.pool.start(_InActor(self.recipe, dict(known_code), self.threads, worker))
