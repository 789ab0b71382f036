"""Two eccentric orbits seen by two instruments: 14 parameters, with skew and walls."""

import numpy as np

ORBIT = ["period", "epoch", "amplitude", "root_e_cos", "root_e_sin"]
NAMES = [f"{name}_{planet}" for planet in "bc" for name in ORBIT]
NAMES += ["offset_1", "offset_2", "jitter_1", "jitter_2"]
START = np.array([1190, 2455600, 7, 0.2, 0.2, 75.7, 2455630, 2.5, 0.3, -0.3, 0.3, -1, 2.4, 1.2])
LOW = np.array([900, 2455100, 0, -1, -1, 70, 2455595, 0, -1, -1, -20, -20, 0, 0.0])
HIGH = np.array([1500, 2456100, 50, 1, 1, 80, 2455665, 50, 1, 1, 20, 20, 10, 10.0])
BALL = np.full(14, 1e-4)

rng = np.random.default_rng(8)
t, instrument = 2453000 + np.sort(rng.uniform(0, 5000, 260)), rng.integers(0, 2, 260)


def orbit(period, epoch, amplitude, c, s):
    e, omega = c * c + s * s, np.arctan2(s, c)
    anomaly = mean = 2 * np.pi * (t - epoch) / period - omega
    for _ in range(5):
        anomaly = anomaly - (anomaly - e * np.sin(anomaly) - mean) / (1 - e * np.cos(anomaly))
    true = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    return amplitude * (np.cos(true + omega) + e * np.cos(omega))


def signal(p):
    return (
        orbit(p[0], p[1], p[2], p[3], p[4])
        + orbit(p[5], p[6], p[7], p[8], p[9])
        + p[10:12][instrument]
    )


velocity = signal(START) + np.hypot(1.0, START[12:][instrument]) * rng.standard_normal(260)


def log_prob(theta):
    most_eccentric = max(theta[3] ** 2 + theta[4] ** 2, theta[8] ** 2 + theta[9] ** 2)
    if np.any(theta < LOW) or np.any(theta > HIGH) or most_eccentric > 0.7:
        return -np.inf
    variance = 1.0 + theta[12:][instrument] ** 2
    return -0.5 * np.sum((velocity - signal(theta)) ** 2 / variance + np.log(variance))
