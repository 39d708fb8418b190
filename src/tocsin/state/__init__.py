"""What is known of a network's traffic, in tables that add up in any order.

tables     how a table is declared, and how its rows merge
traffic    the tables that flows are added to
parts      where their rows are: in memory, in temporary files or in a site
seen       which flows have been counted already
day        one day's rows, as detectors read them
placement  which end of a channel is local, an outsider or popular
budget     what goes when there is no room
"""
