"""Pictures, the report and files for ParaView.

A picture is made in steps, each in a module of its own:

- `selection` picks the frames to show, as a long run of images streams by.
- `layers` says what there is to show of them, and `scales` in which colours.
- `sections` gives flat views of the body, with its outline and electrodes.
- `panels` draws one layer of one frame on one section, on matplotlib axes.
- `figures` says which panels a figure has, and `layout` places them.
- `pictures` and `animation` give the result as a figure, a PNG or a GIF.

`report` hands the same layers and sections to a script in the browser, after `downsampling`. It
adds the `objects` found, the `evidence` of the measurement, and `verdicts` on the fit.
`inspection` draws a measurement rather than an image, and `lungs` a chest's ventilation.
Nothing here uses pyplot or changes matplotlib's settings.
"""
