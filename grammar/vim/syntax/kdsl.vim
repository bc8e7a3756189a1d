" Highlights kdsl. A test holds these words to the compiler's.
if exists('b:current_syntax')
  finish
endif
let b:current_syntax = 'kdsl'

syntax keyword kdslKeyword kernel fn nextgroup=kdslDefinition skipwhite
syntax keyword kdslKeyword and assert break const continue else for if import in inout let not or
syntax keyword kdslKeyword out parallel range requires return strided var while
syntax keyword kdslConstant False None True inf nan pi
syntax keyword kdslConstant hbm private_hbm shared_hbm gm sbuf psum vecin vecout veccalc a1 b1 a2 b2
syntax keyword kdslConstant co1
syntax keyword kdslType bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 c64 c128 default_float
syntax keyword kdslType int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32
syntax keyword kdslType float64 complex64 complex128 f8e4m3 f8e5m2 float8_e4m3fn float8_e5m2
syntax keyword kdslBuiltin abs absolute acos acosh all alloc_blocks alloc_tiles angle any append
syntax keyword kdslBuiltin arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin
syntax keyword kdslBuiltin argsort array asin asinh astype atan atan2 atanh bincount bitwise_count
syntax keyword kdslBuiltin blocks broadcast_to buffer cbrt cdiv ceil clip column_stack complex
syntax keyword kdslBuiltin concat concatenate conj conjugate copy copysign cos cosh count_nonzero
syntax keyword kdslBuiltin cummax cummin cumprod cumsum cumulative_prod cumulative_sum detach
syntax keyword kdslBuiltin diagonal diff dma_transpose dot einsum empty_like erf erfc exp exp2
syntax keyword kdslBuiltin expand_dims expm1 eye flatnonzero flatten flip fliplr flipud floor fma
syntax keyword kdslBuiltin full full_like get grad hstack hypot identity imag isfinite isinf isnan
syntax keyword kdslBuiltin item len linspace log log10 log1p log2 log_softmax logaddexp logsumexp
syntax keyword kdslBuiltin matmul matrix_transpose max maximum mean meshgrid min minimum moveaxis
syntax keyword kdslBuiltin ndarray nonzero normal ones ones_like outer pad permute_dims pow power
syntax keyword kdslBuiltin print prod random_bits ravel real repeat requires_grad reshape rint roll
syntax keyword kdslBuiltin round rsqrt scan searchsorted sigmoid sign signbit sin sinh
syntax keyword kdslBuiltin sliding_window_view softmax sort sqrt square squeeze stack std sum
syntax keyword kdslBuiltin swapaxes take take_along_axis tan tanh tile tiles topk trace transpose
syntax keyword kdslBuiltin tril triu trunc uniform view vstack where zeros zeros_like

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
