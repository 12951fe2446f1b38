"""SVMs on a fixed basis of m landmarks z, in time that is linear in the rows.

Each machine is `f(x) = sum_j w_j k(x, z_j) + b`, and minimises the squared hinge

    w' K w / 2 + sum_i C_i max(0, 1 - y_i f(x_i))^2,   where K is the kernel among the landmarks.

======================================  ==================================
Part                                    Where
======================================  ==================================
The landmarks                           `centres.landmarks_of`
The loss and its gradient               `hinge.loss_and_gradient`
The inverse of a bound on the Hessian   `preconditioner.Preconditioner`
Averaged stochastic steps               `descent.train_on_landmarks`
======================================  ==================================
"""
