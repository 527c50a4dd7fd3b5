"""DETECT. Chen, Weissl and Stocco, 2026: "Feature-Aware Test Generation for Deep Learning
Models". Sections, equations and figures cited here are that paper's.
"""
