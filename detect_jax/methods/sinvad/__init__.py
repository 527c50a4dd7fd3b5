"""Kang, Feldt and Yoo, 2020: "SINVAD: Search-based Image Space Navigation for DNN Image
Classifier Test Input Generation".
"""
