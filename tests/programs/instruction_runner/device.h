// Runs the forms of one file.
#pragma once
#include "form.h"
#include "image.h"

struct Results {
    // The inputs and the outputs, each operand after the other.
    vector<Bits> inputs, outputs;
    // FNV-1a, a word at a time, of all outputs and of the surfaces afterwards.
    Bits digest = 0xcbf29ce484222325;

    void add_to_digest(Bits word) { digest = (digest ^ word ^ digest >> 32) * 0x100000001b3; }
};

class Device {
public:
    explicit Device(const vector<Form> &forms) : forms(forms), text(module_text(forms)) {
        CHECK(cuInit(0));
        CHECK(cuDeviceGet(&device, 0));
        start();
    }

    // A fault spoils the context, so the next form needs a new one.
    void restart() {
        CHECK(cuCtxDestroy(context));
        start();
    }

    Results run(size_t index) {
        const Form &form = forms[index];
        if (std::max(form.inputs.size(), form.outputs.size()) > MAX_OPERANDS)
            throw std::runtime_error("too many operands");
        Results results;
        vector<Image> surfaces;
        for (size_t position = 0; position < form.inputs.size(); position++) {
            vector<Bits> values = make_input(form.inputs[position], position, surfaces);
            results.inputs.insert(results.inputs.end(), values.begin(), values.end());
        }
        results.outputs.resize(form.outputs.size() * CASES);

        CUfunction kernel;
        void *arguments[] = {&inputs, &outputs, &scratch};
        CHECK(cuModuleGetFunction(&kernel, module, entry_name(index).c_str()));
        if (!form.inputs.empty())
            CHECK(cuMemcpyHtoD(inputs, results.inputs.data(), results.inputs.size() * sizeof(Bits)));
        CHECK(cuMemsetD8(outputs, 0, results.outputs.size() * sizeof(Bits)));
        CHECK(cuLaunchKernel(kernel, CASES / BLOCK, 1, 1, BLOCK, 1, 1, 0, nullptr, arguments, nullptr));
        CHECK(cuMemcpyDtoH(results.outputs.data(), outputs, results.outputs.size() * sizeof(Bits)));

        for (Bits output : results.outputs) results.add_to_digest(output);
        for (const Image &surface : surfaces) {
            for (char byte : surface.contents()) results.add_to_digest(uint8_t(byte));
        }
        return results;
    }

private:
    static constexpr size_t MAX_OPERANDS = 32;
    const vector<Form> &forms;
    string text;
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUdeviceptr inputs, outputs, scratch;

    void start() {
        CHECK(cuCtxCreate(&context, nullptr, 0, device));
        CHECK(cuModuleLoadData(&module, text.c_str()));
        inputs = allocate(MAX_OPERANDS * CASES * sizeof(Bits));
        outputs = allocate(MAX_OPERANDS * CASES * sizeof(Bits));
        scratch = allocate(CASES * THREAD_BYTES);
    }

    static vector<Bits> make_input(const Operand &operand, int position, vector<Image> &surfaces) {
        if (operand.role == "in") return input_values(operand.type, position);
        if (operand.role == "texture") return vector<Bits>(CASES, Image(operand.type).texture());
        if (operand.role == "surface") return vector<Bits>(CASES, surfaces.emplace_back(operand.type).surface());
        CUdeviceptr memory = upload(packed_values(operand.type, position, CASES / 32 * WARP_MEMORY_BYTES));
        vector<Bits> addresses;
        for (int thread = 0; thread < CASES; thread++) addresses.push_back(memory + thread / 32 * WARP_MEMORY_BYTES);
        return addresses;
    }
};
