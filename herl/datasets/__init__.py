"""Recorded episodes, for `dataset=` and for `demonstrations`.

reading     a file or Minari id -> a `Log`, whose episodes are as they were recorded
fitting     a `Log` and an environment -> checked episodes, as the replay stores them
describing  a `Log` alone -> the description that an environment would have given
"""
