"""Valenzuela et al.: input design for nonlinear state-space models by particle methods and GPO.

| In the paper | Module |
|---|---|
| Algorithm 1, the bootstrap filter | `algorithm1` |
| Algorithm 2, the smoother | `algorithm2` |
| Estimator (6), and Fisher's identity (7) | `estimator6` |
| Algorithm 3, and (9) to (17) | `oedflow.optimise.gpo.search`, which the default search uses too |
| The Markov and AR inputs, (19) to (23) | `oedflow.optimise.gpo.markov` and `autoregressive` |
| Example 1 | `normality` |
| The random inputs of Examples 2 and 3 | `baselines` |
| Table I and the claims | `findings` |
| Figures 1 to 3 | `figures` |
| Its designs beside ours | `beyond` |
"""
