// Interprets the part of PTX that the kernels use, after NVIDIA's description of the instruction set. It checks the
// bounds and the alignment of every access, and refuses any instruction that it does not know.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <sstream>

#include "double.hpp"

namespace fake {

// clang-format off
#define OPERATIONS(X) \
  X(abs) X(add) X(sub) X(mul) X(mad) X(div) X(min) X(max) X(And) X(Or) X(Xor) X(shl) X(shr) \
  X(neg) X(Not) X(bfe) X(bfi) X(prmt) X(selp) X(setp) X(cvt) X(mov) X(ld) X(st) X(bra) X(ret)
// clang-format on

enum class Operation {
#define X(name) name,
  OPERATIONS(X)
#undef X
      pack,
  unpack
};
enum class Test { eq, ne, neu, lt, le, gt, ge, num, nan };

struct Type {
  char kind = 'b';
  int bits = 1;
};

struct Instruction {
  Operation operation;
  Type type, from;
  Test test{};
  bool wide = false, param = false, negated = false;
  int guard = -1, count = 0, operands[5] = {};
  int64_t offset = 0;  // of an address, or the target of a branch
};

// Constants and the special registers are registers too, which start with their values.
struct Kernel {
  std::vector<Instruction> code;
  std::vector<uint64_t> registers;
  size_t argument_bytes = 0;
};

namespace {

constexpr const char* kSpecial[] = {"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x"};

std::vector<std::string> split(std::string text, const char* separators) {
  std::vector<std::string> parts;
  char* rest;
  for (char* part = strtok_r(text.data(), separators, &rest); part; part = strtok_r(nullptr, separators, &rest)) {
    parts.push_back(part);
  }
  return parts;
}

class Parser {
 public:
  std::shared_ptr<Kernel> kernel = std::make_shared<Kernel>();

  Parser() {
    for (const char* name : kSpecial) slot(name);
  }

  void statement(const std::string& text) {
    auto words = split(text, " \t,{}[];");
    if (words.empty() || words[0] == ")") return;
    if (words[0] == ".param") kernel->argument_bytes = stoul(words.back());
    if (words[0][0] == '.') return;
    if (words[0].back() == ':') return void(labels_[words[0].substr(0, words[0].size() - 1)] = kernel->code.size());
    Instruction made;
    if (words[0][0] == '@') {
      made.negated = words[0][1] == '!';
      made.guard = slot(words[0].substr(1 + made.negated));
      words.erase(words.begin());
    }
    decode(made, words[0]);
    words.erase(words.begin());
    if (made.operation == Operation::bra) branches_[kernel->code.size()] = words[0];
    if (made.operation == Operation::mov && words.size() == 3) {
      made.operation = text.rfind('{') < text.find(',') ? Operation::unpack : Operation::pack;
    }
    // The address goes last.
    if (made.operation == Operation::st) std::rotate(words.begin(), words.begin() + 1, words.end());
    if (words.size() > 5) misuse("too many operands in " + text);
    for (auto& word : words) {
      if (size_t plus = word.find('+'); plus != word.npos)
        made.offset = stoll(word.substr(plus + 1)), word.resize(plus);
      made.operands[made.count++] = slot(word);
    }
    kernel->code.push_back(made);
  }

  void finish() {
    for (auto& [at, label] : branches_) kernel->code[at].offset = labels_.at(label);
  }

 private:
  static void decode(Instruction& made, const std::string& name) {
    static const auto operations = [] {
      std::map<std::string, Operation> all;
#define X(name) all[char(tolower(#name[0])) + std::string(#name + 1)] = Operation::name;
      OPERATIONS(X)
#undef X
      return all;
    }();
    static const auto tests = split("eq ne neu lt le gt ge num nan", " ");
    static const auto plain = split("rn lo uni global v2 v4 pred", " ");
    auto parts = split(name, ".");
    if (!operations.count(parts[0])) misuse("an instruction that the double lacks: " + name);
    made.operation = operations.at(parts[0]);
    int types = 0;
    for (size_t i = 1; i < parts.size(); i++) {
      const auto& part = parts[i];
      if (strchr("busf", part[0]) && isdigit(part[1])) {
        Type& type = types++ ? made.from : made.type;
        type = {part[0], atoi(&part[1])};
      } else if (auto test = std::find(tests.begin(), tests.end(), part); test != tests.end()) {
        made.test = Test(test - tests.begin());
      } else if (part == "wide" || part == "param") {
        (part == "wide" ? made.wide : made.param) = true;
      } else if (!count(plain.begin(), plain.end(), part)) {
        misuse("a modifier that the double lacks: " + name);
      }
    }
    // Without a rounding mode, the assembler may fuse a product into a sum.
    const bool rounds = made.operation >= Operation::add && made.operation <= Operation::div;
    if (rounds && made.type.kind == 'f' && parts[1] != "rn") misuse("arithmetic that may be fused or inexact: " + name);
  }

  // The name of the argument, and of a label, is 0.
  int slot(const std::string& word) {
    auto [found, fresh] = slots_.emplace(word, kernel->registers.size());
    if (!fresh) return found->second;
    uint64_t value = word[0] == '%' ? 0xdeadbeefdeadbeef : 0;
    if (word.starts_with("0f") || word.starts_with("0d"))
      value = stoull(word.substr(2), nullptr, 16);
    else if (isdigit(word[0]) || word[0] == '-')
      value = stoull(word, nullptr, 0);
    kernel->registers.push_back(value);
    return found->second;
  }

  std::map<std::string, int> slots_, labels_;
  std::map<size_t, std::string> branches_;
};

inline uint64_t extend(uint64_t value, Type type) {
  const int spare = 64 - type.bits;
  return type.kind == 's' ? uint64_t(int64_t(value << spare) >> spare) : value << spare >> spare;
}

inline double to_float(uint64_t bits, Type type) {
  return type.bits == 32 ? std::bit_cast<float>(uint32_t(bits)) : std::bit_cast<double>(bits);
}

// A double has over twice the digits of a float, so rounding one operation twice gives what rounding it once does.
inline uint64_t from_float(double value, Type type) {
  if (type.bits == 64) return std::bit_cast<uint64_t>(value);
  return value != value ? 0x7fffffff : std::bit_cast<uint32_t>(float(value));
}

template <class T>
bool compare(Test test, T a, T b) {
  const bool results[] = {a == b, a < b || a > b,   a != b,          a<b, a <= b, a> b,
                          a >= b, a == a && b == b, a != a || b != b};
  return results[int(test)];
}

uint64_t permute(uint64_t low, uint64_t high, uint64_t selectors) {
  const uint64_t bytes = uint32_t(low) | high << 32;
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    const uint8_t byte = bytes >> 8 * (selectors & 7);
    result |= uint64_t(selectors & 8 ? (byte & 0x80 ? 0xff : 0) : byte) << 8 * i;
  }
  return result;
}

uint64_t compute_float(const Instruction& i, uint64_t x, uint64_t y) {
  const double a = to_float(x, i.type), b = to_float(y, i.type);
  switch (i.operation) {
    case Operation::abs:
      return x & ((1ull << (i.type.bits - 1)) - 1);
    case Operation::add:
      return from_float(a + b, i.type);
    case Operation::sub:
      return from_float(a - b, i.type);
    case Operation::mul:
      return from_float(a * b, i.type);
    case Operation::div:
      return from_float(a / b, i.type);
    case Operation::setp:
      return compare(i.test, a, b);
    case Operation::cvt:
      require(i.from.kind == 'u' && i.from.bits == 32, "a conversion that the double lacks");
      return from_float(uint32_t(x), i.type);
    default:
      misuse("a float instruction that the double lacks");
  }
}

inline uint64_t compute(const Instruction& i, uint64_t x, uint64_t y, uint64_t z, uint64_t w) {
  if (i.operation == Operation::mov) return x;
  if (i.operation == Operation::selp) return z & 1 ? x : y;
  if (i.type.kind == 'f') return compute_float(i, x, y);
  const uint64_t a = extend(x, i.type), b = extend(y, i.type);
  const bool less = i.type.kind == 's' ? int64_t(a) < int64_t(b) : a < b;
  switch (i.operation) {
    case Operation::add:
      return a + b;
    case Operation::sub:
      return a - b;
    case Operation::mul:
      return a * b;
    case Operation::mad:
      return a * b + z;
    case Operation::min:
      return less ? a : b;
    case Operation::max:
      return less ? b : a;
    case Operation::And:
      return a & b;
    case Operation::Or:
      return a | b;
    case Operation::Xor:
      return a ^ b;
    case Operation::shl:
      return uint32_t(y) >= 64 ? 0 : a << uint32_t(y);
    case Operation::shr:
      if (i.type.kind == 's') return int64_t(a) >> std::min(63u, uint32_t(y));
      return uint32_t(y) >= 64 ? 0 : a >> uint32_t(y);
    case Operation::bfe:
      return extend(a >> (y & 0xff), {i.type.kind, int(z & 0xff)});
    case Operation::bfi: {
      const uint64_t mask = ((1ull << (w & 0xff)) - 1) << (z & 0xff);
      return (b & ~mask) | (a << (z & 0xff) & mask);
    }
    case Operation::neg:
      return -a;
    case Operation::Not:
      return ~a;
    case Operation::prmt:
      return permute(x, y, z);
    case Operation::setp:
      return i.type.kind == 's' ? compare<int64_t>(i.test, a, b) : compare(i.test, a, b);
    case Operation::cvt:
      require(i.from.kind != 'f', "a conversion that the double lacks");
      return extend(extend(x, i.from), i.type);
    case Operation::pack:
      return extend(x, {'u', i.type.bits / 2}) | y << i.type.bits / 2;
    default:
      misuse("an integer instruction that the double lacks");
  }
}

class Machine {
 public:
  uint64_t wide_bytes = 0;

  Machine(int gpu, std::vector<uint8_t> argument) : gpu_(gpu), argument_(std::move(argument)) {}

  void run(const Kernel& kernel, uint64_t* r) {
    for (const Instruction* next = kernel.code.data();;) {
      const Instruction& i = *next++;
      const int* o = i.operands;
      if (i.guard >= 0 && bool(r[i.guard] & 1) == i.negated) continue;
      switch (i.operation) {
        case Operation::ret:
          return;
        case Operation::bra:
          next = &kernel.code[i.offset];
          break;
        case Operation::ld:
        case Operation::st:
          access(i, r);
          break;
        case Operation::unpack:
          std::tie(r[o[0]], r[o[1]]) = std::pair(r[o[2]], r[o[2]] >> i.type.bits / 2);
          break;
        default:
          r[o[0]] = compute(i, r[o[1]], r[o[2]], r[o[3]], r[o[4]]);
      }
    }
  }

 private:
  void access(const Instruction& i, uint64_t* r) {
    const size_t lanes = i.count - 1, width = i.type.bits / 8, bytes = lanes * width;
    const uint64_t address = r[i.operands[lanes]] + i.offset;
    require(address % bytes == 0, "a kernel's access is misaligned");
    require(!i.param || address + bytes <= argument_.size(), "a kernel reads past its argument");
    if (bytes == 16 && i.operation == Operation::ld && !i.param) wide_bytes += bytes;
    uint8_t* data = i.param ? &argument_[address] : locate(address, bytes);
    for (size_t lane = 0; lane < lanes; lane++, data += width) {
      uint64_t& value = r[i.operands[lane]];
      if (i.operation == Operation::st)
        memcpy(data, &value, width);
      else
        memcpy(&value, data, width), value = extend(value, i.type);
    }
  }

  uint8_t* locate(uint64_t address, size_t bytes) {
    for (auto& [one, use] : touched_) {
      if (address >= one->address && address + bytes <= one->address + one->bytes)
        return one->data + (address - one->address);
    }
    touched_.emplace_back(find(gpu_, address, bytes), hold(gpu_, address, bytes));
    return touched_.back().second->data;
  }

  int gpu_;
  std::vector<uint8_t> argument_;
  std::vector<std::pair<std::shared_ptr<Allocation>, Held>> touched_;
};

}  // namespace

std::vector<std::pair<std::string, std::shared_ptr<Kernel>>> parse_ptx(const char* text) {
  std::vector<std::pair<std::string, std::shared_ptr<Kernel>>> kernels;
  std::unique_ptr<Parser> parser;
  std::istringstream lines(text);
  for (std::string line; getline(lines, line);) {
    if (line.starts_with(".visible .entry")) {
      kernels.emplace_back(split(line, " (")[2], (parser = std::make_unique<Parser>())->kernel);
    } else if (line == "}") {
      parser->finish();
      parser = nullptr;
    } else if (parser) {
      for (auto& statement : split(line, ";")) parser->statement(statement);
    }
  }
  return kernels;
}

size_t argument_bytes(const Kernel& kernel) { return kernel.argument_bytes; }

// Threads run last to first, which shows a kernel that relies on their order.
uint64_t run_kernel(const Kernel& kernel, int gpu, unsigned blocks, unsigned threads,
                    const std::vector<uint8_t>& argument) {
  Machine machine(gpu, argument);
  std::vector<uint64_t> registers = kernel.registers;
  for (uint64_t thread = uint64_t(blocks) * threads; thread-- > 0;) {
    registers[0] = thread % threads, registers[1] = threads, registers[2] = thread / threads, registers[3] = blocks;
    machine.run(kernel, registers.data());
  }
  return machine.wide_bytes;
}

}  // namespace fake
