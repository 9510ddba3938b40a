"""The thresholds of the checks, each with what it rests on.

"The real files" are the public tanks and chests that the tests read. "By judgement" means that no
measurement set the number: it was chosen so that those files pass, and so that the faults which
the tests put into them are found.
"""

# How much is looked at.
SAMPLED_FRAMES = 5
"""Evenly spaced frames from which a file's order and sign are found. By judgement."""
FEWEST_VALUES = 10
"""A correlation or a reciprocity error of fewer values is not used. By judgement."""
FAINT = 0.01
"""On a meshed body, values under this share of their root mean square may be all noise, and are
not judged. By judgement, on simulated long and solid bodies."""
MOST_JUDGED = 4096
"""Of a larger frame, a sample of so many values is searched for faults, to bound the time."""

# Which convention a frame follows. Likeness is 1 for the homogeneous body's own frame.
LEAST_LIKENESS = 0.65
"""Needed by the instrument's own patterns. The real files score above 0.95; the margin below is
for strong objects and noise, by judgement."""
LEAST_UNUSUAL_LIKENESS = 0.8
"""Needed by another pattern or by magnitudes: of hundreds, one fits loosely by chance. By
judgement."""
CLEAR_LIKENESS = 0.95
"""Above this no other pattern is tried. The real files all reach it."""
CERTAIN_LIKENESS = 0.98
"""Another pattern must reach this to overrule a passing instrument or reference, since a large
object can make one skip look like the next. By judgement."""
MISMATCH_FLOOR = 0.02
"""Added to 1 - likeness, since real bodies are about this unlike the disk: KTC2023 scores 0.98."""
TIE = 1.2
"""Conventions whose costs are within this factor cannot be told apart. By judgement."""
RECIPROCITY_TIE = 1.3
"""Conventions whose mismatches are within this factor are compared by reciprocity."""
RECIPROCITY_LEAD = 2.5
"""A rival must then be so many times better. By judgement, on real frames with reversed meters."""
SAME_SIGN = 0.7
"""Magnitudes are tried only if this share of the values has one sign. By judgement."""
UNSURE_SIGN = 0.6
"""A body can flip a value that is under this share of its injection's median. By judgement: on
KIT4 and the skip-2 tank the signs of all larger values come back right."""
UNSURE_LEAKING_SIGN = 0.3
"""The same for meters that leak, whose values stay further from zero. By judgement, on rigs.py."""
COMMON, UNCOMMON, RARE = 1.5, 2.0, 3.0
"""How many times better than the assumed convention another must fit. By judgement of how often
devices and programs use each."""
TRANSPOSED = 1.3
"""A further factor against a frame that is saved meter by meter. By judgement."""
AGAINST_STATED = 2
"""A further factor against any other order than one that the user stated. By judgement."""
MOST_LEFT_BY_A_BODY = 0.45
"""A body leaves at most this share of its change unexplained, so a stated protocol that fits no
empty body is believed below it. By judgement, between Montreal's tank and scrambled files."""

# Cheap hardware. All by judgement, on `benchmarks/rigs.py` with seeds other than the reported one.
LEAST_LEAK = 0.1
"""A smaller common-mode leak is not fitted: the height of Sciospec's tank mimics 0.05."""
LEAK_LEAD, OFFSET_LEAD = 1.4, 2.5
"""The factors by which a leak, and an offset, must lower the squared misfit to be believed."""
BODY_LEAD = 3
"""A large object mimics a leak or an offset, and is believed if it fits this many times better."""
HARDWARE_FLOOR = 0.01
"""A relative misfit that any model of the meters leaves."""

# Data against its reference, and frames against each other.
SAME_GAIN = 1.6
"""A ratio of sizes up to this is a change of the bath, and is not noted. By judgement: the KTC2023
bath drifts by up to 8%."""
SAME_UNIT = 1.12
"""A ratio within this factor of a power of ten is a change of unit. By judgement."""
LARGEST_BATH_CHANGE = 50
"""So is any ratio beyond this. By judgement."""
LEAST_JUMP = 1.1
"""All values jump if they change by this factor from one frame to the next. By judgement: no real
file does, full breaths included."""
SAME_SHAPE = 0.05
"""The values of a jump differ in it by less than this share, beside noise. By judgement."""
LASTING_FRAMES = 10
"""A jump that holds for so many frames may be a new bath. By judgement."""
MIRROR_LEAD = 3
"""Data this many times nearer to the reversed reference is a mirror image. By judgement."""
FLAT = 0.15
"""Values that spread less than this share of the disk's spread have an offset. By judgement."""
NARROWED = 0.7
"""But not if, in volts, they spread under this share of the other frame's. By judgement."""
FLATTENED = 0.5
"""Under this share of the disk's spread they may have one. By judgement."""
PLAUSIBLE_VOLTS = 50
"""No EIT device measures more, so typical values above it are in another unit. By judgement."""
OUTLINE_FITS = 0.02
"""A relative misfit under this is an empty body of that very outline. By judgement."""

# Faults in a frame. Changes are relative to each value, or to a typical one if that is larger.
# All but the last by judgement.
BODY_OVER_NOISE = 12
"""In the model of changes, how many times the noise small objects make."""
RECIPROCAL = 3
"""The same for all other changes that keep reciprocity."""
LEAST_ERROR, LEAST_GAIN_ERROR, LEAST_SPIKE = 0.04, 0.04, 0.15
"""The least faults that count: of a group of values, of its gain, and of a single value."""
BASELINE_LEEWAY = 10
"""A factor on those for the reference, whose steady errors cancel in a change."""
REFERENCE_ALLOWANCE = 0.3
"""The share of the reference's own unexplained error that a frame's may differ by."""
UNEXPLAINED = 0.35
"""A fault is at least this share of the change in its values. Less is the model's own error."""
OVER_NOISE = 3.5
"""How many times the noise the residual of a faulty group of values must be."""
SIGNIFICANT = 10
"""The same for a wrong gain, or a single value."""
WHOLE_CHANGE = 0.9
"""A wrong current that makes this share of a frame's whole change is no object."""
STUCK = 0.03
"""Values are stuck under this share of their usual spread."""
SILENT = 0.04
"""Values are silent under this share of their usual size."""
FADED = 0.8
"""A large group of values can be known for mere noise already under this share."""
FOLLOWS = 0.4
"""Weak values are still a body's if they correlate with the reference's above this,"""
UNRELATED = 0.25
"""or keep this share of the reference's,"""
UNMOVED = 0.5
"""or if the other values have changed by more than this share."""
MOST_FAULTS = 12
"""A frame with more is left blank."""
LARGE_CHANGE = 0.1
"""A frame that changed by more than this share is also tested as a whole."""
SLIPPED = 0.5
"""It is out of step if shifting its values undoes this share of the change."""
UNLIKE = 0.45
"""It is suspect if it correlates with the reference under this."""
OFFSET_SCATTER = 0.05
"""A change is an offset if its values scatter by less than this share of it."""
WILD = 30
"""No body makes a value this many times the disk's, beside the others."""
WEAK, WEAK_FLOOR = 2, 0.02
"""A weak electrode has this many times the median reciprocity error, and at least this share of a
typical value. Of the KTC2023 tank it names electrode 31 alone, which is known to leak."""

# The reference.
ROUND = 0.2
"""A chest departs from every round tank by more. The real chests have 0.28 to 0.73, and the empty
real tanks that are fast enough for a chest at most 0.1."""
SOLID = 0.4
"""A body is solid beyond this `Roundness.solidity`."""
OVAL = 0.2
"""It is oval if an ellipse explains this share of its departure. Both by judgement: every real
chest is solid, oval or both."""
TALL = 0.5
"""The solidity from which an absolute image is doubted. Simulated tanks as tall as they are wide
have 0.65."""
MISSHAPEN = 0.25
"""The departure from which it is refused. The real chests depart by 0.28 or more."""
LEAST_FALLOFF = 0.25
"""Wide skips barely feel a body's height, so their solidity is in at least this unit."""
SMALLEST_BELT = 12
"""On 8 electrodes, simulated tanks with a fixture would pass for a chest."""
CENTRE_WEIGHT = 0.2
"""The weight of what is at the centre, in the search for an empty frame. Sciospec's tank is tall
enough for a weight of 1 to prefer a frame with an object."""
AS_EMPTY = 1.15
"""Frames within this factor of the least departure are as empty as that one. By judgement."""
LEAST_MOVEMENT = 0.02
"""Nothing moves in a recording whose departure varies by less than this share. By judgement."""
CLEAN_CHANNELS = 0.25
"""An absolute image serves if the channels' errors are under this share of the body's departure.
By judgement."""
EXPIRATION = 0.15
"""The share of a chest's frames, the most conductive, that count as expired. By judgement."""
