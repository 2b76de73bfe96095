"""The paper's claims as experiments on planar clouds. The Theory lab draws their results."""
