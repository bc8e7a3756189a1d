" Highlights kdsl. A test holds these words to the compiler's.
if exists('b:current_syntax')
  finish
endif
let b:current_syntax = 'kdsl'

syntax keyword kdslKeyword kernel fn nextgroup=kdslDefinition skipwhite
syntax match kdslKeyword "\<strided\ze\s\+\h\w*\s*:"
syntax keyword kdslKeyword and assert break const continue else for if import in inout let not or
syntax keyword kdslKeyword out parallel range requires return var while
syntax keyword kdslConstant False None True inf nan pi
syntax keyword kdslConstant hbm private_hbm shared_hbm gm sbuf psum vecin vecout veccalc a1 b1 a2 b2
syntax keyword kdslConstant co1
syntax keyword kdslType bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128 default_float
syntax keyword kdslType int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
syntax keyword kdslType float64 complex64 complex128
syntax keyword kdslBuiltin abs absolute acos acosh all alloc_blocks alloc_tiles angle any append
syntax keyword kdslBuiltin arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin
syntax keyword kdslBuiltin array asin asinh astype atan atan2 atanh bitwise_count blocks
syntax keyword kdslBuiltin broadcast_to buffer cbrt cdiv ceil clip column_stack complex concat
syntax keyword kdslBuiltin concatenate conj conjugate copy copysign cos cosh cumsum detach diagonal
syntax keyword kdslBuiltin dma_transpose dot empty_like erf erfc exp exp2 expand_dims expm1 eye
syntax keyword kdslBuiltin flatten flip fliplr flipud floor fma full full_like get grad hstack hypot
syntax keyword kdslBuiltin identity imag isfinite isinf isnan item len linspace log log10 log1p log2
syntax keyword kdslBuiltin logaddexp matmul matrix_transpose max maximum mean meshgrid min minimum
syntax keyword kdslBuiltin moveaxis ndarray ones ones_like outer pad permute_dims pow power print
syntax keyword kdslBuiltin prod ravel real repeat requires_grad reshape rint roll round rsqrt
syntax keyword kdslBuiltin sigmoid sign signbit sin sinh sliding_window_view softmax sqrt square
syntax keyword kdslBuiltin squeeze stack sum swapaxes take take_along_axis tan tanh tile tiles trace
syntax keyword kdslBuiltin transpose tril triu trunc view vstack where zeros zeros_like

syntax match kdslDefinition /\h\w*/ contained
syntax match kdslNumber /\v\c(<\d[0-9_]*(\.[0-9_]*)?|\.\d[0-9_]*)(e[+-]?[0-9_]+)?j?/
syntax match kdslNumber /\v\c<0[xob][0-9a-f_]+/
syntax match kdslString /\v"([^"\\]|\\.)*"?/
syntax match kdslComment /#.*/ contains=@Spell

highlight default link kdslKeyword Keyword
highlight default link kdslConstant Constant
highlight default link kdslType Type
highlight default link kdslBuiltin Function
highlight default link kdslDefinition Function
highlight default link kdslNumber Number
highlight default link kdslString String
highlight default link kdslComment Comment
