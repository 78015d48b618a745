// A list that has been damaged into a ring, and so has as many elements as it claims.
#include <list>

std::list<int> ring = {1};

void ready() {}

int main() {
    auto *node = ring.begin()._M_node;
    node->_M_next = node;
    static_cast<std::__detail::_List_node_header *>(ring.end()._M_node)->_M_size = 1ul << 32;
    ready();
}
