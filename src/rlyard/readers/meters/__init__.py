"""Reading meter exports, and files of prices, carbon and weather, for any kind of task.

`layouts/` turns a file into channels: its series, whether those are columns or rows. `roles` says
which building's load, PV, import or export each is, `powers` puts it on a grid of times in kW, and
`balance` makes each building's load and PV from those.
"""
