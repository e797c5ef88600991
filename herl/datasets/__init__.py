"""Logs to train on without collecting: `dataset=`.

reading     any format -> `Log`, whose episodes are as they were recorded
arrays      the plain arrays among those formats, and where their episodes end
fitting     a `Log` and an environment -> checked episodes, as the replay stores them
describing  a `Log` alone -> the description that an environment would have given
"""
