"""What is known of a network's traffic, in tables that add up in any order.

traffic    the tables that flows are added to
seen       which flows have been counted already
day        one day's rows, as detectors read them
placement  which end of a channel is local, an outsider or popular
budget     what goes when there is no room
"""
