"""The least that a script on Ray can do: start it and four actors, load their libraries, stop."""

import ray


@ray.remote(num_cpus=0.25)
class Actor:
    def ready(self):
        import numba
        import zarr

        return numba.__version__, zarr.__version__


if __name__ == "__main__":
    ray.init(include_dashboard=False)
    actors = [Actor.remote() for _ in range(4)]
    ray.get([actor.ready.remote() for actor in actors])
    ray.shutdown()
