# The papers that the workflow replicates. config/README.md describes every key.
seed: 1

models:
  linear:  # Valenzuela et al., (11)
    parameters: {phi: 0.8, alpha: 1}
    inputs: [u]
    states:
      x: {next: phi*x + u, noise: 0.1}
    outputs:
      y: {mean: alpha*x, noise: 0.1}

  quadratic: &quadratic  # Valenzuela et al., (24)
    parameters: {gamma: 2, beta: 0.8}
    inputs: [u]
    states:
      x: {next: 1/(gamma + x^2) + u, noise: 0.1}
    outputs:
      y: {mean: beta*x^2, noise: 1}

  quadratic_sharp:  # The same with less output noise, which comes closer to the printed Table I
    <<: *quadratic
    outputs:
      y: {mean: beta*x^2, noise: 0.1}

  bump:  # El Abiad et al., (30). The paper gives no bounds, and fits to three runs need them.
    parameters:
      theta1: {value: 1, bounds: [-4, 4]}
      theta2: {value: 6, bounds: [0.5, 20]}
    inputs: [x]
    outputs:
      y: {mean: 1/(1 + exp(-theta1 - theta2*x)) + 1/(1 + exp(-theta1 + theta2*x))}

  dose_response:  # This model and the next test the bayes rule away from the paper's example.
    parameters:
      E0: {value: 0, bounds: [-50, 50]}
      Emax: {value: 100, bounds: [10, 400]}
      D50: {value: 25, bounds: [1, 300]}
    inputs: [dose]
    outputs:
      effect: {mean: E0 + Emax*dose/(D50 + dose), noise: 5}

  decay:
    parameters: {a: 5, k: 0.5, c: 1}
    inputs: [t]
    outputs:
      signal: {mean: a*exp(-k*t) + c, noise: 0.2}

  lag:
    parameters: {a: 0.9, b: 0.2}
    inputs: [u]
    states:
      x: {next: a*x + b*u}
    outputs:
      y: {mean: x, noise: 0.05}
  drifting_lag:
    parameters: {a: 0.9, b: 0.2}
    inputs: [u]
    states:
      x: {next: a*x + b*u}
      d: {next: 0.95*d, noise: 0.05, initial_sd: 0.05/sqrt(1 - 0.95^2)}
    outputs:
      y: {mean: x + d, noise: 0.05}

cases:
  # The paper's method at its own settings, on its examples as printed.
  example2: &as_printed
    model: linear
    samples: 1000
    inputs: &two_levels
      u: {levels: [-1, 1]}
    search: {method: gpo, family: markov, order: 1, iterations: 500, starts: 20, xi: 0.01, jitter: 0.01}
    estimator: {method: ffbsi, particles: 2500, trajectories: 100, pairing: printed}
  example3_case1:
    <<: *as_printed
    model: quadratic
  example3_case2:
    <<: *as_printed
    model: quadratic
    inputs: &three_levels
      u: {levels: [-1, 0, 1]}
  example3_case3:
    <<: *as_printed
    model: quadratic
    inputs: &four_levels
      u: {levels: [-1, -1/3, 1/3, 1]}

  # A second reading of Example 3, which docs/replication.md explains.
  example3_case1_sharp: &second_reading
    <<: *as_printed
    model: quadratic_sharp
    simulations: 0
    estimator: {method: ffbsi, particles: 2500, trajectories: 100, pairing: shifted}
  example3_case2_sharp:
    <<: *second_reading
    inputs: *three_levels
  example3_case3_sharp:
    <<: *second_reading
    inputs: *four_levels

  # Beyond the paper: the same examples, with every setting left at its default.
  example2_best: {model: linear, samples: 1000, inputs: *two_levels}
  example3_case1_best: {model: quadratic, samples: 1000, inputs: *two_levels}
  example3_case2_best: {model: quadratic, samples: 1000, inputs: *three_levels}
  example3_case3_best: {model: quadratic, samples: 1000, inputs: *four_levels}

input_paper:
  title: "Valenzuela, Dahlin, Rojas and Schön: particle-based Gaussian process optimization for input design"
  baselines:
    example2_binary: {case: example2, input: {levels: [-1, 1]}}
    example2_constant: {case: example2, input: {levels: [1]}}
    example3_ar: {case: example3_case1, input: {power: 1}, pole: 0.9}
    example3_binary: {case: example3_case1, input: {levels: [-1, 1]}}
    example3_ar_sharp: {case: example3_case1_sharp, input: {power: 1}, pole: 0.9}
    example3_binary_sharp: {case: example3_case1_sharp, input: {levels: [-1, 1]}}
  normality: {baseline: example2_binary, realisations: 1000}
  table:
    printed: {AR Gaussian: 2.07, Binary: 4.11, Case 1: 4.11, Case 2: 4.15, Case 3: 4.44}
    readings:
      As printed:
        [example3_ar, example3_binary, example3_case1, example3_case2, example3_case3]
      Noise 0.1, shifted:
        [example3_ar_sharp, example3_binary_sharp, example3_case1_sharp, example3_case2_sharp, example3_case3_sharp]
  shown: example3_case3
  beyond:
    Example 2: {paper: example2, ours: example2_best}
    Example 3, Case 1: {paper: example3_case1, ours: example3_case1_best}
    Example 3, Case 2: {paper: example3_case2, ours: example3_case2_best}
    Example 3, Case 3: {paper: example3_case3, ours: example3_case3_best}
  claims:
    As printed:
      - {says: "Example 2: the input found", of: example2, printed: 14.57}
      - {says: "Example 2: binary white noise", of: example2_binary, printed: 10.18}
      - {says: "Example 2: the input found is as good as a constant", of: example2, minus: example2_constant, printed: 0}
      - {says: "Example 2: the input found beats white noise", of: example2, minus: example2_binary, above: 0, printed: 4.39}
      - {says: "Example 3: binary noise beats AR noise", of: example3_binary, minus: example3_ar, above: 0, printed: 2.04}
      - {says: "Example 3: Case 1 is as good as binary noise", of: example3_case1, minus: example3_binary, printed: 0}
      - {says: "Example 3: Case 2 beats Case 1", of: example3_case2, minus: example3_case1, above: 0, printed: 0.04}
      - {says: "Example 3: Case 3 beats Case 1", of: example3_case3, minus: example3_case1, above: 0, printed: 0.33}
    Noise 0.1, shifted:
      - {says: "Example 3: binary noise beats AR noise", of: example3_binary_sharp, minus: example3_ar_sharp, above: 0, printed: 2.04}
      - {says: "Example 3: Case 1 is as good as binary noise", of: example3_case1_sharp, minus: example3_binary_sharp, printed: 0}
      - {says: "Example 3: Case 2 beats Case 1", of: example3_case2_sharp, minus: example3_case1_sharp, above: 0, printed: 0.04}
      - {says: "Example 3: Case 3 beats Case 1", of: example3_case3_sharp, minus: example3_case1_sharp, above: 0, printed: 0.33}

studies:
  # The paper's example, on the first target drawn.
  example: &example
    model: bump
    inputs:
      x: {range: [-1, 1]}
    start: [-1, 0, 1]
    polynomial: {degree: 6, size: 0.005}
    noise: sqrt(0.05)
    rules: [D, L, robust, conditional]
    variance: 1
    length: 0.6
    added: 20
    replications: 100

  # The same over many targets, with 0.05 read as the noise's variance, as printed, and as its sd.
  variance_small: &ensemble
    <<: *example
    title: Variance 0.05, size 0.005
    polynomial: {size: 0.005, draws: 100}
    added: 10
  variance_large:
    <<: *ensemble
    title: Variance 0.05, size 0.02
    polynomial: {size: 0.02, draws: 100}
  sd_small:
    <<: *ensemble
    title: Sd 0.05, size 0.005
    noise: 0.05
  sd_large:
    <<: *ensemble
    title: Sd 0.05, size 0.1
    noise: 0.05
    polynomial: {size: 0.1, draws: 100}
  no_model_error:
    <<: *ensemble
    title: Variance 0.05, no model error
    polynomial: {size: 0}
    replications: 1000

  # The bayes rule against the paper's best.
  bayes_noisy: &bayes
    <<: *ensemble
    title: Variance 0.05, size 0.005
    rules: [conditional, bayes]
    polynomial: {size: 0.005, draws: 400}
    replications: 2
  bayes_wrong_model:
    <<: *bayes
    title: Sd 0.05, size 0.1
    noise: 0.05
    polynomial: {size: 0.1, draws: 400}
  bayes_dose_response:
    title: Dose response
    model: dose_response
    inputs:
      dose: {range: [0, 150]}
    start: [0, 50, 100, 150]
    polynomial: {size: 4000, draws: 200}
    rules: [conditional, bayes]
    variance: 100
    length: 45
    replications: 2
  bayes_decay:
    title: Decay, no bounds
    model: decay
    inputs:
      t: {range: [0, 10]}
    start: [0, 2, 5, 10]
    target: 8*exp(-0.3*t) + 0.5
    polynomial: {size: 1, draws: 200}
    rules: [conditional, bayes]
    variance: 1
    length: 3
    replications: 2

sequential_paper:
  title: "El Abiad, Le Brusquet and Davoust: sequential experimental design for misspecified nonlinear models"
  printed: {D: 0.0211, L: 0.0174, robust: 0.0149, conditional: 0.0102}
  example: example
  ensembles: [variance_small, variance_large, sd_small, sd_large, no_model_error]
  extensions: [bayes_noisy, bayes_wrong_model, bayes_dose_response, bayes_decay]

# Beyond both papers: the records come from drifting_lag, and are fitted with lag, which has no drift.
drift_study: {model: lag, truth: drifting_lag, samples: 300, levels: [-1, 1], hold: 15, records: 200, designs: 8}
