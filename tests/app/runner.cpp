/* Runs .pte files as an app does: in a default `Module`, whose outputs stay in its arenas.
 * It obeys commands on its standard input, and answers each on its standard output:
 *
 *     load PATH                   ok
 *     call METHOD COUNT values    ok COUNT values, or: error CODE
 *     keep                        ok, and the file stays loaded beside the later ones
 *     heap                        ok BYTES, those that are allocated now
 *
 * A value is a line: `int N`, `float X`, `bool N`, `none`, or `tensor TYPE RANK SIZES... ORDER...`
 * followed by the elements. As an input, `output N` hands on what the last call gave, uncopied.
 * With --weight-cache, XNNPACK shares packed weights, as it does on Android and Apple devices. */
#include <malloc.h>

#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <executorch/extension/module/module.h>
#include <executorch/extension/tensor/tensor.h>
#include <executorch/runtime/backend/interface.h>
#include <executorch/runtime/backend/options.h>

namespace {

namespace aten = executorch::aten;
namespace extension = executorch::extension;
namespace runtime = executorch::runtime;
using runtime::EValue;

template <typename T> T next() {
    T item;
    if (!(std::cin >> item)) {
        throw std::runtime_error("a command is incomplete");
    }
    return item;
}

template <typename T> std::vector<T> next_list(int count) {
    std::vector<T> items;
    for (int i = 0; i < count; i++) {
        items.push_back(static_cast<T>(next<int>()));
    }
    return items;
}

extension::TensorPtr read_tensor() {
    auto type = static_cast<aten::ScalarType>(next<int>());
    int rank = next<int>();
    auto sizes = next_list<aten::SizesType>(rank);
    auto order = next_list<aten::DimOrderType>(rank);
    size_t size = runtime::elementSize(type);
    for (auto length : sizes) {
        size *= length;
    }
    std::vector<uint8_t> bytes(size);
    std::cin.ignore().read(reinterpret_cast<char *>(bytes.data()), size);
    return extension::make_tensor_ptr(sizes, std::move(bytes), order, {}, type);
}

void write_value(const EValue &value) {
    if (value.isTensor()) {
        const aten::Tensor &tensor = value.toTensor();
        std::cout << "tensor " << static_cast<int>(tensor.scalar_type()) << ' ' << tensor.dim();
        for (int size : tensor.sizes()) {
            std::cout << ' ' << size;
        }
        for (int dim : tensor.dim_order()) {
            std::cout << ' ' << dim;
        }
        (std::cout << '\n').write(tensor.const_data_ptr<char>(), tensor.nbytes());
    } else if (value.isInt()) {
        std::cout << "int " << value.toInt() << '\n';
    } else if (value.isDouble()) {
        std::cout << "float " << std::hexfloat << value.toDouble() << '\n';
    } else if (value.isBool()) {
        std::cout << "bool " << value.toBool() << '\n';
    } else {
        std::cout << "none\n";
    }
}

class App {
  public:
    void obey(const std::string &command) {
        if (command == "load") {
            std::string path;
            std::getline(std::cin >> std::ws, path);
            outputs.clear();
            tensors.clear();
            module = std::make_unique<extension::Module>(path);
            std::cout << "ok\n";
        } else if (command == "call" && module) {
            call(next<std::string>());
        } else if (command == "keep") {
            kept.push_back(std::move(module));
            std::cout << "ok\n";
        } else if (command == "heap") {
            std::cout << "ok " << mallinfo2().uordblks + mallinfo2().hblkhd << '\n';
        } else {
            throw std::runtime_error("cannot " + command);
        }
        std::cout.flush();
    }

  private:
    std::unique_ptr<extension::Module> module;
    std::vector<std::unique_ptr<extension::Module>> kept;
    std::vector<EValue> outputs;
    std::vector<extension::TensorPtr> tensors; /* all inputs so far, since an output may be one */

    EValue read_value() {
        auto kind = next<std::string>();
        if (kind == "tensor") {
            return *tensors.emplace_back(read_tensor());
        }
        if (kind == "output") {
            return outputs.at(next<size_t>());
        }
        return kind == "int"     ? EValue(next<int64_t>())
               : kind == "float" ? EValue(std::stod(next<std::string>()))
               : kind == "bool"  ? EValue(next<bool>())
                                 : EValue();
    }

    void call(const std::string &method) {
        std::vector<EValue> inputs(next<size_t>());
        for (EValue &input : inputs) {
            input = read_value();
        }
        auto result = module->execute(method, inputs);
        if (!result.ok()) {
            std::cout << "error " << static_cast<int>(result.error()) << '\n';
            return;
        }
        outputs = std::move(*result);
        std::cout << "ok " << outputs.size() << '\n';
        for (const EValue &output : outputs) {
            write_value(output);
        }
    }
};

void enable_weight_cache() {
    runtime::BackendOptions<1> options;
    options.set_option("weight_cache_enabled", true);
    if (runtime::set_option("XnnpackBackend", options.view()) != runtime::Error::Ok) {
        throw std::runtime_error("XNNPACK has no weight cache");
    }
}

} // namespace

int main(int count, char **arguments) try {
    if (count > 1 && std::string(arguments[1]) == "--weight-cache") {
        enable_weight_cache();
    }
    App app;
    for (std::string command; std::cin >> command;) {
        app.obey(command);
    }
} catch (const std::exception &error) {
    std::cerr << "runner: " << error.what() << '\n';
    return 1;
}
