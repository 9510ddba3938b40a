"""The commands. Each parses its arguments, calls the function of its name, and prints."""

from cyclopts import App, Parameter

from calderon.cli.imaging import demo, inspect, reconstruct
from calderon.cli.research import calibrate, evaluate, simulate, study, train

app = App(
    name="calderon",
    help="Image the conductivity inside a body from currents and voltages on its surface.",
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
for command in demo, reconstruct, inspect, simulate, train, calibrate, evaluate, study:
    app.command(command)
