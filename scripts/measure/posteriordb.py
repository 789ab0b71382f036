"""The benchmark's posteriors, with data and reference draws from a copy of posteriordb."""

import json
import zipfile
from pathlib import Path

import numpy as np

MODELS = Path(__file__).parents[1] / "models"
POSTERIORS = {
    "kidiq": "kidiq-kidscore_momiq",
    "kilpisjarvi": "kilpisjarvi_mod-kilpisjarvi",
    "garch": "garch-garch11",
    "gauss_mix": "low_dim_gauss_mix-low_dim_gauss_mix",
    "ark": "arK-arK",
    "lotka_volterra": "hudson_lynx_hare-lotka_volterra",
    "eight_schools": "eight_schools-eight_schools_noncentered",
    "gp_poisson": "gp_pois_regr-gp_pois_regr",
    "diamonds": "diamonds-diamonds",
    "radon": "radon_all",  # it has no reference draws
}
# Stan programs, as DATA-MODEL.
PLAIN = (
    "GLM_Binomial_data-GLM_Binomial_model",
    "M0_data-M0_model",
    "Mb_data-Mb_model",
    "bones_data-bones_model",
    "dogs-dogs",
    "dugongs_data-dugongs_model",
    "arK-arK",
    "garch-garch11",
    "kidiq-kidscore_momiq",
    "kilpisjarvi_mod-kilpisjarvi",
    "diamonds-diamonds",
    "low_dim_gauss_mix-low_dim_gauss_mix",
    "wells_data-wells_interaction_model",
    "sblrc-blr",
    "bball_drive_event_0-hmm_drive_0",
)
HIERARCHICAL = (
    "eight_schools-eight_schools_centered",
    "eight_schools-eight_schools_noncentered",
    "rats_data-rats_model",
    "seeds_data-seeds_model",
    "seeds_data-seeds_centered_model",
    "pilots-pilots",
    "GLMM_Poisson_data-GLMM_Poisson_model",
    "GLMM_data-GLMM1_model",
    "Mh_data-Mh_model",
    "dogs-dogs_nonhierarchical",
    "loss_curves-losscurve_sislob",
    "lsat_data-lsat_model",
    "radon_mn-radon_variable_intercept_slope_centered",
    "radon_mn-radon_hierarchical_intercept_noncentered",
    "radon_all-radon_county_intercept",
    "mcycle_gp-accel_gp",
    "gp_pois_regr-gp_pois_regr",
    "uk_drivers-state_space_stochastic_level_stochastic_seasonal",
)


def names(language):
    return [name for name in POSTERIORS if model_file(language, name).exists()]


def model_file(language, name):
    return MODELS / language / f"{name}.py"


def data_file(folder, name):
    return Path(
        folder, "posterior_database/data/data", f"{POSTERIORS[name].split('-')[0]}.json.zip"
    )


def stan_files(folder, name):
    """The program and its data."""
    data, program = name.split("-")
    root = Path(folder, "posterior_database")
    return root / f"models/stan/{program}.stan", root / f"data/data/{data}.json.zip"


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read(archive.namelist()[0])


def scalars(arrays):
    """Arrays of chain by draw by anything, as scalars under Stan's names."""
    flat = {}
    for name, array in arrays.items():
        array = np.asarray(array)
        for at in np.ndindex(array.shape[2:]):
            flat[f"{name}[{','.join(str(i + 1) for i in at)}]" if at else name] = array[:, :, *at]
    return flat


def moments(arrays):
    return {name: [float(x.mean()), float(x.std())] for name, x in scalars(arrays).items()}


def reference(folder, name):
    """The mean and sd of each scalar, or None."""
    path = Path(folder, "posterior_database/reference_posteriors/draws/draws")
    path /= f"{POSTERIORS[name]}.json.zip"
    if not path.exists():
        return None
    chains = json.loads(unzipped(path))
    return moments({key: [chain[key] for chain in chains] for key in chains[0]})


def errors(found, truth):
    """The worst error of a mean, in reference sds, and the worst relative error of an sd."""
    (mean, sd), (true_mean, true_sd) = (
        np.array([m[key] for key in truth]).T for m in (found, truth)
    )
    return np.max(np.abs(mean - true_mean) / true_sd), np.max(np.abs(sd / true_sd - 1))
