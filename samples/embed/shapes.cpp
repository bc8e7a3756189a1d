// Calls a kernel from C++ through its descriptor, which checks shapes and works out the output's.
#include "linear.h"

#include <iostream>
#include <stdexcept>
#include <vector>

static void check(kdsl_status status) {
    if (status != KDSL_OK) throw std::runtime_error(kdsl_last_error());
}

int main() {
    std::vector<float> x{1, 2, 3, 4}, w{1, 0, 0, 1, 1, 1}, bias{0, 0, 10}, y;
    kdsl_tensor arguments[] = {
        {x.data(), KDSL_F32, 2, {2, 2}, nullptr},
        {w.data(), KDSL_F32, 2, {3, 2}, nullptr},
        {bias.data(), KDSL_F32, 1, {3}, nullptr},
        {nullptr, KDSL_F32, KDSL_ABSENT, {}, nullptr},
    };
    kdsl_tensor &out = arguments[3];
    try {
        check(kdsl_infer(&linear_relu_descriptor, arguments, 4, nullptr));
        y.resize(out.shape[0] * out.shape[1]);
        out.data = y.data();
        check(kdsl_call(&linear_relu_descriptor, arguments, 4));
        std::cout << "y is " << out.shape[0] << " x " << out.shape[1] << ":";
        for (float element : y) std::cout << ' ' << element;
        std::cout << '\n';

        arguments[2].shape[0] = 2; // Now the bias is too short.
        check(kdsl_call(&linear_relu_descriptor, arguments, 4));
    } catch (const std::runtime_error &error) {
        std::cout << "refused: " << error.what() << '\n';
    }
}
