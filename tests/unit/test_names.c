/* C++ names. The Thrust and CUB symbols come from a sort built with nvcc 13. */
#include "report/io/writer.h"
#include "report/symbols/names.h"
#include "tests/unit/support.h"

static void assert_short(const char *name, const char *expected)
{
    char result[200];
    name_shorten(name_demangle(name), result, sizeof result);
    assert_string_equal(result, expected);
}

TEST(demangling_leaves_other_names_alone)
{
    assert_string_equal(name_demangle("_ZN4Mesh6uploadEi"), "Mesh::upload(int)");
    assert_string_equal(name_demangle("main"), "main");
    assert_string_equal(name_demangle("i"), "i");
    assert_string_equal(name_demangle("_Z"), "_Z");
    assert_string_equal(name_demangle("_Z99cut"), "_Z99cut");
}

TEST(thrust_and_cub_lose_their_templates_and_versions)
{
    assert_short("_ZN6thrust27THRUST_300001_SM_750_900_NS8cuda_cub6mallocINS1_3tagEEEPvRNS1_"
                 "16execution_policyIT_EEm",
                 "thrust::cuda_cub::malloc");
    assert_short("_ZN6thrust27THRUST_300001_SM_750_900_NS6detail19temporary_allocatorIhNS0_"
                 "8cuda_cub3tagEE8allocateEm",
                 "thrust::detail::temporary_allocator::allocate");
    assert_short("_ZN6thrust27THRUST_300001_SM_750_900_NS4sortINS0_6detail15normal_iteratorINS0_"
                 "10device_ptrIjEEEEEEvT_S7_",
                 "thrust::sort");
    assert_short("_ZN3cub21CUB_300001_SM_750_90015DeviceRadixSort8SortKeysIjlEE9cudaErrorPvRmRNS0_"
                 "12DoubleBufferIT_EET0_iiP11CUstream_st",
                 "cub::DeviceRadixSort::SortKeys");
}

TEST(a_symbol_too_long_for_the_demangler_keeps_its_leading_names)
{
    char symbol[4096];
    struct writer writer = writer_for_string(symbol, sizeof symbol);
    put(&writer, "_ZN6thrust27THRUST_300001_SM_750_900_NS4sortI");
    for (int i = 0; i < 200; i++)
        put(&writer, "8iterator");
    put(&writer, "EEvv");
    assert_short(symbol, "thrust::sort");
}

TEST(lambdas_are_named_after_their_function)
{
    assert_short("_ZZN3cub21CUB_300001_SM_750_90010PtxVersionERiiENKUlS1_E_clES1_",
                 "cub::PtxVersion::{lambda}");
    assert_short("Grid::refine(int) const::{lambda(auto:1&)#2}::operator()<Cell>(Cell&) const",
                 "Grid::refine::{lambda}");
    assert_short("main::{lambda()#1}::operator()() const::{lambda(int)#1}::_FUN(int)",
                 "main::{lambda}::operator()::{lambda}::_FUN");
}

TEST(an_operator_template_keeps_its_sign_alone)
{
    assert_short("V<float>& V<float>::operator=<float, std::allocator<float> >(H const&)",
                 "V::operator=");
    assert_short("bool operator<=<int>(A const&, A const&)", "operator<=");
    assert_short("S& operator<< <int>(S&, int)", "operator<<");
}

TEST(rust_names_lose_their_hashes_and_escapes)
{
    assert_short("_ZN4demo6upload17h0123456789abcdefE", "demo::upload");
    assert_short("_ZN4demo15Buffer$LT$T$GT$3new17h0123456789abcdefE", "demo::Buffer::new");
    assert_short("_ZN46_$LT$demo..Mesh$u20$as$u20$core..ops..Drop$GT$4drop17h0123456789abcdefE",
                 "demo::Mesh::drop");
    assert_short("_ZN4demo4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
                 "demo::main::{lambda}");
    assert_short("_RNvCs1a2B3c_4demo6upload", "demo::upload");
    assert_short("_RNvMs_Cs9x_4demoNtB4_6Buffer3new", "demo::Buffer::new");
}

TEST(operators_keep_their_signs)
{
    assert_short("_Znwm", "operator new");
    assert_short("_ZN6BufferdaEPv", "Buffer::operator delete[]");
    assert_short("Functor<int>::operator()(int) const", "Functor::operator()");
    assert_short("std::vector<int, std::allocator<int> >::operator[](unsigned long)",
                 "std::vector::operator[]");
    assert_short("Log& operator<< <float>(Log&, Matrix<float> const&)", "operator<<");
    assert_short("bool operator< <int>(Key<int>, Key<int>)", "operator<");
    assert_short("Handle<int>::operator->() const", "Handle::operator->");
    assert_short("Matrix::operator*=(float)", "Matrix::operator*=");
    assert_short("Handle::operator bool() const", "Handle::operator bool");
    assert_short("operators::apply(int)", "operators::apply");
}

TEST(other_decorations_go)
{
    assert_short("_ZN12_GLOBAL__N_14loadEv", "load");
    assert_short("_ZN6SolverD2Ev", "Solver::~Solver");
    assert_short("_Z4nameB5cxx11v", "name");
    assert_short("_Z5solvei.constprop.0", "solve");
    assert_short("std::__cxx11::basic_string<char>::reserve(unsigned long)",
                 "std::basic_string::reserve");
    assert_short("decltype (({parm#1}.size)()) length<Mesh>(Mesh const&)", "length");
}

TEST(a_comparison_in_the_return_type_is_no_bracket)
{
    assert_short("_Z4pickILi4EENSt9enable_ifIXgtT_Li2EEjE4typeEPFviE", "pick");  /* N > 2 */
    assert_short("_Z3fewILi4EENSt9enable_ifIXltT_Li8EEjE4typeEv", "few");        /* N < 8 */
    assert_short("_Z4manyILi4EENSt9enable_ifIXgeT_Li2EEjE4typeEv", "many");      /* N >= 2 */
    assert_short("_Z6narrowIiENSt9enable_ifIXlestT_Li8EEjE4typeES1_", "narrow"); /* sizeof <= 8 */
}

TEST(a_short_buffer_cuts_the_name)
{
    char result[8];
    name_shorten("void Solver::assemble<3>()", result, sizeof result);
    assert_string_equal(result, "Solver:");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(demangling_leaves_other_names_alone),
        cmocka_unit_test(thrust_and_cub_lose_their_templates_and_versions),
        cmocka_unit_test(a_symbol_too_long_for_the_demangler_keeps_its_leading_names),
        cmocka_unit_test(lambdas_are_named_after_their_function),
        cmocka_unit_test(an_operator_template_keeps_its_sign_alone),
        cmocka_unit_test(rust_names_lose_their_hashes_and_escapes),
        cmocka_unit_test(operators_keep_their_signs),
        cmocka_unit_test(other_decorations_go),
        cmocka_unit_test(a_comparison_in_the_return_type_is_no_bracket),
        cmocka_unit_test(a_short_buffer_cuts_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
