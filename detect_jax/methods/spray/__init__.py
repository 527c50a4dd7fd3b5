"""SpRAy. Lapuschkin et al., 2019: "Unmasking Clever Hans Predictors and Assessing What Machines
Really Learn".
"""
