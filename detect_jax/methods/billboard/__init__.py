"""Zhou et al., 2020: "DeepBillboard: Systematic Physical-World Testing of Autonomous Driving
Systems".
"""
