# A house as two heat capacities, the air and the walls, tested over four winter days.
# The weather in building_weather.csv is simulated. Units: kW, h and degrees Celsius.
seed: 1

models:
  house:
    parameters:
      R_in: {value: 1, sd: 0.15, bounds: [0.1, 10]}       # air to walls, K/kW
      R_out: {value: 5, sd: 0.5, bounds: [0.5, 50]}       # walls to outdoors
      C_air: {value: 2, sd: 0.3, bounds: [0.2, 20]}       # kWh/K, with the furniture
      C_wall: {value: 15, sd: 3, bounds: [1.5, 150]}
      aperture: {value: 4, sd: 0.8, bounds: [0, 40]}      # the windows' effective area, m2
    inputs: [heater, outdoor, sun]
    sample_time: 0.5
    states:
      air:
        rate: ((wall - air)/R_in + heater + aperture*sun)/C_air
        noise: 0.1                  # draughts and doors, per square root of an hour
        initial: 20
      wall:
        rate: ((air - wall)/R_in + (outdoor - wall)/R_out)/C_wall
        noise: 0.03
        initial: 17
        initial_sd: 0.5             # nobody measures inside the wall
    outputs:
      indoor: {mean: air, noise: 0.05}

cases:
  building:
    model: house
    samples: 192
    inputs:
      heater: {levels: [0, 2, 4, 6]}            # three 2 kW elements
      outdoor: {given: building_weather.csv}    # not chosen: a forecast, or a typical week
      sun: {given: building_weather.csv}        # kW/m2
    limits:
      air: [15, 26]                 # what the occupants put up with
