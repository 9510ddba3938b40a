"""The experiments of `calderon study`. Each is the module of its name, with `run` and `plot`.

The other modules serve them:

- `lab`, `own_problem` and `sizes` train and test the EIT paper's runs; `sweeps` and `laws` make
  its laws of them.
- `darcy_solver`, `semilinear_solver` and `wrong_body` make data.
- `regression` and `interval_fno` train the invertible operators and their rivals.
- `tables` and `plotting` write the results.
"""
