"""Recorded episodes, for `dataset=` and for `demonstrations`.

formats     a file, a folder or a Minari id -> a `Table` of named columns
table       which of those columns is the observation, the action and so on
layout      the order of the table's rows, and where its episodes end
reading     all three together -> a `Log`, whose episodes are as they were recorded
fitting     a `Log` and an environment -> checked episodes, as the replay stores them
describing  a `Log` alone -> the description that an environment would have given
"""
